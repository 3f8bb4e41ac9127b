"""Writes the measurements into the pages, between `<!-- figures: NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import geometric_mean
from typing import Any

from scripts.docs import DOCS, charts
from scripts.docs.results import Row

_PAGES = ("../README.md", "performance.md")
_MARKED = re.compile(r"(?s)(<!-- figures: ([\w ]+) -->\n).*?(<!-- end -->)")
_DEVICES = {"gpu": "GPU", "cpu": "CPU"}
_CALL_PEERS = ("PyTorch", "XLA")
_OPS = {
    "max_pool": "Max pooling",
    "avg_pool": "Average pooling",
    "adaptive_avg_pool": "Adaptive or global",
    "adaptive_max_pool": "Adaptive or global",
    "lp_pool": "Lp pooling",
    "pad": "Padding",
    "lrn": "LRN",
}
_MODEL_SUITES = {
    "torch": "PyTorch, accelerated",
    "applications": "Keras, accelerated",
    "models": "Keras, on our layers",
    "repeatable": "Keras, accelerated",
}
_MODEL_NAME = re.compile(
    r"(?P<net>.+?) ((?P<step>training|inference) )?(?P<dtype>\S*float\d+) "
    r"((?P<channels>last|first) )?(?P<mode>.+?)( batch=\d+)?"
)
_NETS = {"googlenet": "GoogLeNet", "alexnet": "AlexNet"}
_MODEL_COLUMNS = {
    "batch": "Batch",
    "stock ms": "Stock, ms",
    "ours ms": "Ours, ms",
    "times faster": "Times faster",
    "stock peak GB": "Stock, GB",
    "ours peak GB": "Ours, GB",
}
_NOISE = 1.05  # A peer that is faster by less has not won.
_WORST_SHOWN = 5


def pages(rows: Sequence[Row]) -> dict[str, str]:
    """Returns the pages and the charts that hold figures, by their paths from docs."""

    def filled(match: re.Match[str]) -> str:
        name, *suites = match[2].split()
        parts = _SECTIONS[name]([row for row in rows if not suites or row["suite"] in suites])
        return "\n".join([match[1], "\n\n".join(filter(None, parts)), "", match[3]])

    texts = {page: _MARKED.sub(filled, (DOCS / page).read_text("utf-8")) for page in _PAGES}
    return texts | _charts(rows)


def _where(rows: Iterable[Row], **fields: str) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in fields.items())]


def _grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def _with_gradient(rows: Iterable[Row], **fields: str) -> list[Row]:
    """Returns the rows of forward + backward: the GPU's first, and then by dtype and layout."""
    rows = _where(rows, **fields, **{"pass": "both"})
    return sorted(rows, key=lambda r: (r["device"] != "gpu", r["dtype"], r["channels"] != "last"))


def _ours(row: Row) -> float:
    return row["ms"]["ours"]


def _gain(rows: Sequence[Row], peer: str) -> float | None:
    """Returns the mean of a peer's time over ours. Over the "floor", it is under 1."""
    ratios = [row["ms"][peer] / _ours(row) for row in rows if peer in row["ms"]]
    return geometric_mean(ratios) if ratios else None


def _over_floor(row: Row) -> float:
    return _ours(row) / row["ms"]["floor"]


def _best_peer(row: Row) -> tuple[float, str]:
    """Returns our time over that of the fastest peer, and its name."""
    peers = [name for name in row["ms"] if name != "floor" and not name.startswith("ours")]
    return max(((_ours(row) / row["ms"][name], name) for name in peers), default=(0, ""))


def _table(rows: Sequence[dict[str, Any]]) -> str:
    """Returns Markdown, without the columns that are empty."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if any(row.get(name) is not None for row in rows)]
    is_text = [any(isinstance(row.get(name), str) for row in rows) for name in columns]
    lines = [columns, *([_cell(row.get(name)) for name in columns] for row in rows)]
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    rule = "|" + "".join("---|" if text else "--:|" for text in is_text)
    return "\n".join([head, rule, *body]) if rows else ""


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"
    return "" if value is None else str(value)


def _setting(row: Row) -> dict[str, str]:
    return {"Device": _DEVICES[row["device"]], "dtype": row["dtype"], "Channels": row["channels"]}


def _gains_over(rows: Sequence[Row]) -> dict[str, float | None]:
    return {f"Times faster than {peer}": _gain(rows, peer) for peer in _CALL_PEERS}


def _headline(rows: Sequence[Row]) -> Iterator[str]:
    if not (calls := _charted(rows)):
        return
    yield (
        f"On the {len(calls)} pooling, padding and LRN calls that real models make, the forward "
        f"and backward pass together are {_gains_in_words(calls)}. That is a geometric mean, on "
        f"{calls[0]['hardware']} in {calls[0]['dtype']} with channels {calls[0]['channels']}."
    )
    yield "![Times faster than the stock ops, by kind of op](docs/images/gains.svg)"
    steps = [
        row | {"kind": title}
        for suite, title in _MODEL_SUITES.items()
        for row in _where(_steps(_where(rows, suite=suite, device="gpu")), step="training")
        if row["batch"] > 1 and "times faster" in row
    ]
    yield "Whole training steps on that GPU, in times faster than stock:" if steps else ""
    yield _ranges(_grouped(steps, "kind", "mode"), "Models")


def _gains_in_words(calls: Sequence[Row]) -> str:
    gains = {peer: gain for peer in _CALL_PEERS if (gain := _gain(calls, peer))}
    return " and ".join(f"**{x:.1f} times faster than {peer}**" for peer, x in gains.items())


def _steps(rows: Iterable[Row]) -> Iterator[Row]:
    """Adds to the rows of whole models what their names say."""
    for row in rows:
        if not (name := _MODEL_NAME.fullmatch(row["model"])):
            raise ValueError(f"Cannot read the name of this model: {row['model']}")
        yield row | name.groupdict() | {"step": name["step"] or "training"}


def _models(rows: Sequence[Row]) -> Iterator[str]:
    groups = _grouped(_steps(rows), "device", "framework", "dtype", "channels")
    for (device, framework, dtype, channels), group in groups.items():
        yield f"{framework}, on the {_DEVICES[device]} in {dtype}, channels {channels or 'last'}:"
        group.sort(key=lambda row: (row["step"], row["mode"]), reverse=True)
        yield _table(
            [
                {
                    "Model": _NETS.get(row["net"], row["net"]),
                    "Step": f"{row['step']}, {row['mode']}",
                }
                | {name: row.get(key) for key, name in _MODEL_COLUMNS.items()}
                for row in group
                if row["batch"] > 1
            ]
        )
        if singles := [row for row in group if row["batch"] == 1]:
            yield "At batch 1, in times faster than stock:"
            yield _ranges(_grouped(singles, "step", "mode"), "Step")


def _ranges(groups: dict[Any, list[Row]], title: str) -> str:
    """Returns a table with the least and the greatest gain in each group of models."""
    table = []
    for names, group in groups.items():
        gains = [row["times faster"] for row in group]
        table.append(
            {title: ", ".join(names), "Count": len(gains), "Least": min(gains), "Most": max(gains)}
        )
    return _table(table)


def _calls(rows: Sequence[Row]) -> Iterator[str]:
    groups = _grouped(_with_gradient(rows), "device", "dtype", "channels").values()
    yield _table(
        [
            _setting(group[0])
            | {"Calls": len(group)}
            | _gains_over(group)
            | {"Time over floor": geometric_mean(map(_over_floor, group))}
            | {"Worst over floor": max(map(_over_floor, group))}
            for group in groups
        ]
    )
    if _charted(rows):
        yield "![Each call's time over the floor, beside the peers](images/calls.svg)"


def _cases(rows: Sequence[Row]) -> Iterator[str]:
    groups = _grouped(_with_gradient(rows), "device", "framework", "dtype")
    for (device, framework, dtype), group in groups.items():
        yield f"{framework}, on the {_DEVICES[device]} in {dtype}:"
        order = list(dict.fromkeys(row["case"] for row in group))
        yield _table(
            [
                {"Case": row["case"], "Channels": row["channels"], "Ours, ms": _ours(row)}
                | {"Time over floor": _over_floor(row)}
                | {
                    f"Times faster than {name}": time / _ours(row)
                    for name, time in row["ms"].items()
                    if name != "floor" and not name.startswith("ours")
                }
                for row in sorted(group, key=lambda row: order.index(row["case"]))
            ]
        )


def _losses(rows: Sequence[Row]) -> Iterator[str]:
    timed = [row for row in rows if "ms" in row]
    lost = sorted((r for r in timed if _best_peer(r)[0] > _NOISE), key=_best_peer, reverse=True)
    yield (
        f"A peer is over 5% faster in {len(lost)} of the {len(timed):,} measurements of single ops."
        + " These are the largest losses:" * bool(lost)
    )
    yield _table(
        [
            {"Case": row["case"], **_setting(row), "Pass": row["pass"]}
            | {"Peer": _best_peer(row)[1], "Times slower": _best_peer(row)[0]}
            for row in lost[: 2 * _WORST_SHOWN]
        ]
    )
    yield "These calls of real models are furthest from the floor:"
    furthest = []
    for group in _grouped(_with_gradient(timed, suite="calls"), "device").values():
        worst_of_case = {row["case"]: row for row in sorted(group, key=_over_floor)}
        furthest += sorted(worst_of_case.values(), key=_over_floor, reverse=True)[:_WORST_SHOWN]
    yield _table(
        [{"Case": r["case"], **_setting(r), "Time over floor": _over_floor(r)} for r in furthest]
    )


def _commands(rows: Sequence[Row]) -> Iterator[str]:
    for (device,), group in _grouped(rows, "device").items():
        hardware, frameworks, commands = (
            dict.fromkeys(row[key] for row in group) for key in ("hardware", "framework", "command")
        )
        yield f"The {_DEVICES[device]} is {'; '.join(hardware)}, with {', '.join(frameworks)}."
        yield "\n".join(["```sh", *commands, "```"])


def _charted(rows: Sequence[Row]) -> list[Row]:
    """Returns the calls of the first setting. On a GPU, that is the one most models train in."""
    groups = _grouped(_with_gradient(rows, suite="calls"), "device", "dtype", "channels")
    return next(iter(groups.values()), [])


def _charts(rows: Sequence[Row]) -> dict[str, str]:
    if not (calls := _charted(rows)):
        return {}
    title = f"Calls of real models, forward + backward: {calls[0]['hardware']}, {calls[0]['dtype']}"
    kinds = _grouped((row | {"kind": _OPS[row["op"]]} for row in calls), "kind")
    gains = {
        f"{kind} ({len(group)})": {peer: x for peer in _CALL_PEERS if (x := _gain(group, peer))}
        for (kind,), group in sorted(kinds.items(), key=lambda item: -len(item[1]))
    }
    names = {"keras-tfops": "ours"} | {peer: peer for peer in _CALL_PEERS if _gain(calls, peer)}
    ratios = {
        label: [row["ms"][name] / row["ms"]["floor"] for row in calls if name in row["ms"]]
        for label, name in names.items()
    }
    return {
        "images/gains.svg": charts.gains(title, gains),
        "images/calls.svg": charts.spread(title, ratios),
    }


_SECTIONS: dict[str, Callable[[Sequence[Row]], Iterator[str]]] = {
    "headline": _headline,
    "models": _models,
    "calls": _calls,
    "cases": _cases,
    "losses": _losses,
    "commands": _commands,
}
