"""The `caffe-to-keras` command."""

import argparse
import dataclasses
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras

import keras_layers
from keras_layers._files import write_whole
from keras_layers.caffe._api import inspect, make_plan
from keras_layers.caffe._model.report import Report
from keras_layers.caffe._options import DATA_FORMATS, PHASES
from keras_layers.caffe._problems import CaffeError, Problem, printable, quote
from keras_layers.caffe._verify import compare
from keras_layers.caffe.layers._base import Shape

_PROGRAM = "caffe-to-keras"
_SUCCESS, _FAILURE, _USAGE = 0, 1, 2
_FORMATS = {".keras": "keras", ".onnx": "onnx", ".tflite": "litert"}
_SAVED_MODEL = "tf_saved_model"
_LOAD_OPTIONS = ("data_format", "outputs", "reinit", "phase", "stages", "level")
_EPILOG = f"""\
examples:
  {_PROGRAM} inspect deploy.prototxt weights.caffemodel
  {_PROGRAM} convert deploy.prototxt weights.caffemodel -o model.keras
  {_PROGRAM} verify deploy.prototxt weights.caffemodel --reference blobs.npz

exit status:
  0  success
  1  a file is refused, or a blob diverges
  2  a wrong argument, or a path that cannot be read or written
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status."""
    args = _parser().parse_args(arguments)
    try:
        return args.run(args)
    except CaffeError as error:
        if getattr(args, "json", False):
            _print_json({"problems": list(map(dataclasses.asdict, error.problems))})
        return _fail(error, _FAILURE)
    except BrokenPipeError:  # as under `| head`; keep Python from flushing into the pipe at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _FAILURE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error, _USAGE)
    except (ValueError, ImportError) as error:
        return _fail(error, _USAGE)


def _fail(message: object, status: int) -> int:
    print(f"{_PROGRAM}: error: {message}", file=sys.stderr)
    return status


def _warn(warnings: Iterable[Problem]) -> None:
    for warning in warnings:
        print(f"{_PROGRAM}: warning: {warning}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=_PROGRAM,
        description="Load a Caffe model into Keras 3, exactly or not at all.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(run: Any, weights_count: str | None = None) -> argparse.ArgumentParser:
        name, summary = run.__name__.lstrip("_"), run.__doc__
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run)
        command.add_argument("net", metavar="NET", help="the .prototxt file")
        command.add_argument(
            "weights", metavar="WEIGHTS", nargs=weights_count, help="the .caffemodel or .h5 file"
        )
        _add_net_options(command)
        return command

    command = add_command(_inspect, "?")
    _add_model_options(command)
    command.add_argument("--json", action="store_true", help="print the report as JSON")

    command = add_command(_convert)
    _add_model_options(command)
    command.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        required=True,
        type=Path,
        help="a .keras, .onnx or .tflite file, or a folder for a SavedModel",
    )
    command.add_argument(
        "--format", choices=[*_FORMATS.values(), _SAVED_MODEL], help="default: from OUT's suffix"
    )

    command = add_command(_verify)
    command.add_argument(
        "--reference",
        metavar="BLOBS.npz",
        required=True,
        help="arrays from Caffe, named input/<blob> and output/<blob>, or just <blob>",
    )
    command.add_argument(
        "--tolerance",
        type=_tolerance,
        default=1e-4,
        help="the error allowed, as a share of a blob's largest value (default: %(default)s)",
    )
    return parser


def _add_net_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--data-format", choices=DATA_FORMATS, help="the layout (default: channels_last)")
    add("--phase", choices=PHASES, help="for the include and exclude rules (default: test)")
    add("--stage", dest="stages", metavar="STAGE", action="append", help="likewise; may repeat")
    add("--level", type=int, help="likewise (default: the file's)")


def _add_model_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "--input-shape",
        metavar="[BLOB=]H,W,C",
        type=_input_shape,
        action="append",
        default=[],
        help="an input's shape in the model's layout, without the batch; 'none' is a free size",
    )
    names: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--outputs", metavar="BLOB", **names, help="keep only the layers that these blobs need")
    add("--reinit", metavar="LAYER", **names, help="start these layers from their fillers")


def _input_shape(text: str) -> tuple[str | None, Shape]:
    name, _, sizes = text.rpartition("=")
    words = re.split(r"\s*[,x×]\s*", sizes.lower().strip("()[], "))
    if not all(word.isdecimal() or word == "none" for word in words):
        raise argparse.ArgumentTypeError(f"expected sizes such as 227,227,3, not {text!r}")
    return name or None, tuple(None if word == "none" else int(word) for word in words)


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number from 0 up, not {text!r}")


def _load_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(args, name, None) for name in _LOAD_OPTIONS}
    options["input_shape"] = dict(getattr(args, "input_shape", []))
    return {name: value for name, value in options.items() if value is not None}


def _inspect(args: argparse.Namespace) -> int:
    """List a net's layers, shapes, parameters and problems."""
    report = inspect(args.net, args.weights, **_load_options(args))
    if args.json:
        _print_json(dataclasses.asdict(report))
    else:
        _print_report(report)
    return _FAILURE if report.problems else _SUCCESS


def _print_json(data: dict[str, Any]) -> None:
    print(json.dumps(data, indent=2))


def _shapes_text(shapes: dict[str, Shape | None]) -> str:
    return ", ".join(
        f"{name} " + ("?" if shape is None else f"({'x'.join(str(n or '?') for n in shape)})")
        for name, shape in shapes.items()
    )


def _print_table(rows: list[tuple[str, ...]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(48, max(map(len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _print_report(report: Report) -> None:
    rows = [
        (str(row.line), row.name, row.type, f"{row.parameters or '-':>11}", _shapes_text(row.tops))
        for row in report.layers
    ]
    _print_table([("Line", "Layer", "Type", " Parameters", "Tops (in Caffe's order)"), *rows])
    lines = [
        f"Inputs: {_shapes_text(report.inputs)}",
        f"Outputs: {_shapes_text(report.outputs)}",
        f"Parameters: {report.parameters:,}",
        *([f"Dropped: {', '.join(report.dropped)}"] if report.dropped else []),
        *(f"Preprocessing of {k}, not in the model: {v}" for k, v in report.preprocessing.items()),
        *([] if report.preprocessing else ["Preprocessing: the file states none"]),
        *(f"Warning: {warning}" for warning in report.warnings),
        f"Problems: {len(report.problems) or 'none'}",
        *(f"  {problem}" for problem in report.problems),
    ]
    print("", *map(printable, lines), sep="\n")


def _output_format(args: argparse.Namespace) -> str:
    """Also refuses, before the work is done, a path that cannot or must not be written."""
    output: Path = args.output
    kind = args.format or _FORMATS.get(output.suffix.lower(), _SAVED_MODEL)
    looks_like_file = re.fullmatch(r"\.(?!saved_?model$)[a-z]\w*", output.suffix.lower())
    if not args.format and kind == _SAVED_MODEL and looks_like_file:
        raise ValueError(f"{output}: end it in {', '.join(_FORMATS)}, or pass --format")
    if not output.parent.is_dir():
        raise ValueError(f"{output}: there is no folder {output.parent}")
    if output.exists() and any(map(output.samefile, (args.net, args.weights))):
        raise ValueError(f"{output}: this is one of the files to convert")
    if kind != _SAVED_MODEL and output.is_dir():
        raise ValueError(f"{output}: this is a folder")
    return kind


def _convert(args: argparse.Namespace) -> int:
    """Write a net as a .keras, .onnx or .tflite file, or as a SavedModel."""
    kind = _output_format(args)
    plan = make_plan(args.net, args.weights, **_load_options(args))
    # LiteRT and PyTorch's ONNX export set a free size to 1, at which few nets can run.
    sets_size = kind == "litert" or (kind == "onnx" and keras.backend.backend() == "torch")
    model, warnings = plan.build(free_size=not sets_size)
    _warn(warnings)
    if kind == "keras":
        with write_whole(args.output, ".keras") as draft:
            model.save(draft)
    else:
        keras_layers.export(model, args.output, format=kind, verbose=False)
    print(f"Wrote {args.output}: {model.count_params():,} parameters, input {model.input_shape}")
    return _SUCCESS


def _verify(args: argparse.Namespace) -> int:
    """Run a net on recorded inputs, and name the first blob that differs from Caffe's."""
    comparisons, warnings = compare(args.net, args.weights, args.reference, **_load_options(args))
    _warn(warnings)
    diverging = [blob for blob in comparisons if blob.error > args.tolerance]
    # The blobs after the first bad one only inherit its error.
    shown = comparisons[: comparisons.index(diverging[0]) + 1] if diverging else comparisons
    _print_table([("Blob", "Error"), *((blob.blob, f"{blob.error:.1e}") for blob in shown)])
    if not diverging:
        print(f"All {len(comparisons)} blobs match to {args.tolerance:g} of their largest value.")
        return _SUCCESS
    first = diverging[0]
    print(f"The first blob that diverges is {quote(first.blob)}, from layer {quote(first.layer)}.")
    if first.shape != first.reference_shape:
        print(f"Its shape is {first.shape}, and the reference's is {first.reference_shape}.")
    return _FAILURE


if __name__ == "__main__":
    sys.exit(main())
