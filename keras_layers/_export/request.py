"""The arguments of one export."""

from pathlib import Path
from typing import Any, NamedTuple

import keras


class Request(NamedTuple):
    """What the caller has asked for."""

    model: keras.Model
    signature: Any
    output_names: bool | list[str]
    composed: bool
    options: dict[str, Any]

    def run(self, path: Path, format_name: str) -> None:
        """Has Keras write the file."""
        self.model.export(
            str(path), format_name, verbose=False, input_signature=self.signature, **self.options
        )
