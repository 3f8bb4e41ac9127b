"""Draws the headline cases: ours, the best peer and the stock op, against the floor."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.results import Result

_COLOURS = {"keras-tfops": "#1b7f5c", "fastest peer": "#e0a030", "stock": "#9aa0a6"}


def draw(results: Sequence[Result], title: str, path: Path) -> None:
    """Writes an SVG with a panel for each number type."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    dtypes = list(dict.fromkeys(result.case.dtype for result in results))
    figure = Figure(figsize=(3 + 3.2 * len(dtypes), 6), layout="constrained")
    panels = figure.subplots(1, len(dtypes), sharex=True, sharey=True, squeeze=False)[0]
    for dtype, panel in zip(dtypes, panels, strict=True):
        shown = [result for result in results if result.case.dtype == dtype]
        for index, (label, colour) in enumerate(_COLOURS.items()):
            ratios = {row: bar for row, r in enumerate(shown) if (bar := _bars(r)[index])}
            if not ratios:
                continue
            places = [row + 0.28 * (index - 1) for row in ratios]
            bars = panel.barh(places, list(ratios.values()), 0.28, color=colour, label=label)
            panel.bar_label(bars, fmt="%.1f", fontsize=7, padding=2)
        names = [f"{r.case.name}, {r.case.data_format.removeprefix('channels_')}" for r in shown]
        panel.set(title=dtype, xscale="log", xlabel="time / memory floor")
        panel.set_yticks(range(len(shown)), names)
        panel.axvline(1, color="black", linewidth=0.6)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
        panel.margins(x=0.12, y=0.02)
    panels[0].set_xlim(left=0.5)
    panels[0].invert_yaxis()
    figure.suptitle(f"Forward + backward\n{title}")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    # Text stays text and the ids are fixed, so that the file is small and its changes can be read.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tfops"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _bars(result: Result) -> tuple[float | None, ...]:
    ratios, peer = result.ratios("both"), result.best_peer("both")
    return ratios.get("ours"), peer[1] if peer else None, ratios.get("stock")
