"""A file to read, whether the caller gave its path, its bytes or an open file."""

import contextlib
import io
import mmap
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from keras_layers.caffe._problems import file_error

FileLike = str | os.PathLike[str] | bytes | bytearray | memoryview | np.ndarray | IO[Any]


@dataclass(frozen=True)
class Source:
    """A file's bytes. Without `content`, they are on disk, and `name` is their path."""

    name: str
    content: bytes | None = field(default=None, repr=False)

    def size(self) -> int:
        if self.content is not None:
            return len(self.content)
        status = Path(self.name).stat()
        if not stat.S_ISREG(status.st_mode):
            raise file_error(self.name, "this is a folder or a device, not a file")
        return status.st_size

    def open(self) -> BinaryIO:
        return Path(self.name).open("rb") if self.content is None else io.BytesIO(self.content)

    def read(self) -> bytes:
        return Path(self.name).read_bytes() if self.content is None else self.content

    @contextlib.contextmanager
    def mapped(self) -> Iterator[bytes | mmap.mmap]:
        """The bytes, without a copy of them in memory."""
        if self.content is not None:
            yield self.content
            return
        with self.open() as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as raw:
            yield raw


def as_source(argument: str, value: FileLike) -> Source:
    """Takes an argument that stands for a file. An open one is read from where it is."""
    got = f"Received: {argument}="
    if isinstance(value, str) and "\n" in value and "{" in value:
        raise ValueError(
            f"A string for `{argument}` is a path; to pass a file's text, call `.encode()` on it. "
            f"{got}{value[:200]!r}"
        )
    if isinstance(value, str | os.PathLike):
        return Source(os.fsdecode(value))
    is_byte_array = isinstance(value, np.ndarray) and value.dtype == np.uint8
    if is_byte_array or isinstance(value, bytes | bytearray | memoryview):
        return Source(f"<{argument}>", bytes(value))
    if isinstance(value, np.ndarray) or not hasattr(value, "read"):
        raise TypeError(f"`{argument}` must be a path, bytes or an open file. {got}{value!r:.200}")
    try:
        content = value.read()
    except UnicodeDecodeError:
        raise ValueError(f"Open `{argument}` in binary mode, 'rb'. {got}{value!r:.200}") from None
    name = getattr(value, "name", None)
    return Source(
        name if name and isinstance(name, str) else f"<{argument}>",
        content.encode() if isinstance(content, str) else bytes(content),
    )
