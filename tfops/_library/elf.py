"""Checks a shared library before it is loaded, since the loader crashes on a damaged one.

A library is sealed by appending its checksum, which the dynamic loader ignores, so that the one
file can be copied anywhere. `cmake/seal.cmake` does the same to the core.
"""

import hashlib
import struct
from pathlib import Path

_SEAL_MARK = b"tfops-sha256:"
_SEAL_SIZE = len(_SEAL_MARK) + 64
# Of a 64-bit header: the magic number, and the section table's offset, entry size and length.
_HEADER = struct.Struct("=4s36xQ10xHH")


def seal(library: Path) -> None:
    """Appends the checksum that `is_whole` looks for."""
    with library.open("r+b") as file:
        file.write(_seal_of(file.read()))


def is_whole(library: Path) -> bool:
    """Tells whether `library` exists, and is neither cut short nor partly overwritten."""
    try:
        content = library.read_bytes()
    except OSError:
        return False
    if content[-_SEAL_SIZE:].startswith(_SEAL_MARK):
        return content.endswith(_seal_of(content[:-_SEAL_SIZE]))
    return _has_its_end(content)


def _seal_of(content: bytes) -> bytes:
    return _SEAL_MARK + hashlib.sha256(content).hexdigest().encode()


def _has_its_end(content: bytes) -> bool:
    """Tells a library whose seal `strip` has dropped from one that has lost its end with it.

    Linkers put the section table last, and its last entry is never blank.
    """
    if len(content) < _HEADER.size:
        return False
    magic, offset, entry_size, entries = _HEADER.unpack_from(content)
    end = offset + entry_size * entries
    return magic == b"\x7fELF" and end <= len(content) and any(content[end - entry_size : end])
