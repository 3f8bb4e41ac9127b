"""The `caffe-to-keras` command.

It stands outside `keras_layers`, since importing that starts Keras's backend, which takes seconds
and prints. What the commands do is in `keras_layers/caffe/_commands.py`.
"""

import importlib
import sys
from collections.abc import Sequence

from caffe_to_keras import _console
from caffe_to_keras._arguments import PROGRAM, parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status."""
    args = parser().parse_args(arguments)
    with _console.without_framework_logs():
        with _console.progress("starting Keras", in_logs=False):
            commands = importlib.import_module("keras_layers.caffe._commands")
        return commands.run(args, _console.progress, _say)


def _say(line: str) -> None:
    print(f"{PROGRAM}: {line}", file=sys.stderr)
