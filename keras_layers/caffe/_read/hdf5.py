"""Reads weights that Caffe saved as HDF5."""

import math
from typing import Any

import h5py
import numpy as np

from keras_layers.caffe import _limits
from keras_layers.caffe._problems import DamageError, quote
from keras_layers.caffe._read import files
from keras_layers.caffe._read.source import Source

_HEAP_MARK = b"HEAP\0"
_END_OF_LIST = 1


def read_blobs(source: Source) -> list[tuple[str, int, np.ndarray]]:
    """Each blob, with its layer's name and its index in that layer."""
    _check_heaps(source)
    try:
        with h5py.File(source.name if source.content is None else source.open(), "r") as file:
            link = file.get("data", getlink=True)
            if not isinstance(link, h5py.HardLink) or not isinstance(file["data"], h5py.Group):
                raise DamageError(
                    "this HDF5 file has no group 'data', so it is not Caffe weights (is it a "
                    ".solverstate.h5, or a Keras file?)"
                )
            datasets = _checked_datasets(file["data"])
            return [(name, index, np.asarray(dataset[()])) for name, index, dataset in datasets]
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise DamageError(f"the HDF5 file is truncated or damaged: {error}") from None


def _check_heaps(source: Source) -> None:
    """Refuses a local heap whose list of free blocks is a loop, as one damaged byte can make it.

    HDF5 (1.14.6) follows such a list until memory runs out. It does so inside the first call that
    lists a group, and has no setting that bounds it, so the bytes are checked before it sees them.
    """
    with source.mapped() as raw:

        def number(start: int, width: int) -> int:
            return int.from_bytes(raw[start : start + width], "little")

        widths_at = 13 if number(8, 1) < 2 else 9  # by the superblock's version
        address_width, length_width = number(widths_at, 1), number(widths_at + 1, 1)
        steps = 0
        heap = raw.find(_HEAP_MARK)
        while heap >= 0:
            size, free = (number(heap + 8 + n * length_width, length_width) for n in range(2))
            blocks = number(heap + 8 + 2 * length_width, address_width)
            while free != _END_OF_LIST and free < size and blocks + free < len(raw):
                free = number(blocks + free, length_width)
                steps += 1
                if steps > _limits.RECORDS:
                    raise DamageError(f"the HDF5 file is damaged in the heap at byte {heap:,}")
            heap = raw.find(_HEAP_MARK, heap + 1)


def _checked_datasets(root: h5py.Group) -> list[tuple[str, int, h5py.Dataset]]:
    """Every `<layer>/<index>` under `root`. A `/` in a layer's name makes nested groups."""
    datasets = []
    groups: list[tuple[h5py.Group, tuple[str, ...]]] = [(root, ())]
    entries = elements = 0
    for group, parents in groups:
        entries += len(group)
        if entries > _limits.RECORDS or len(parents) > _limits.NESTING:
            raise DamageError(
                f"the HDF5 file is past the limit of {_limits.RECORDS:,} entries, or the nesting "
                f"limit of {_limits.NESTING}"
            )
        for key in group:
            name = files.decode_name(key) if isinstance(key, bytes) else key
            place = quote("/".join((*parents, name)))
            # Links and external storage would let the file make us read other files.
            if group.id.links.get_info(_encoded(key)).type != h5py.h5l.TYPE_HARD:
                raise DamageError(f"the HDF5 entry {place} is a link, which is never followed")
            entry = group[key]
            if isinstance(entry, h5py.Group):
                groups.append((entry, (*parents, name)))
                continue
            if not (name.isdecimal() and _is_plain_array(entry)):
                raise DamageError(f"the HDF5 entry {place} is not a blob stored in this file")
            elements += math.prod(entry.shape)
            if elements > _limits.PARAMETERS:
                raise DamageError(
                    f"the file has more values than the size limit of {_limits.PARAMETERS:,}"
                )
            datasets.append(("/".join(parents), int(name), entry))
    return datasets


def _encoded(key: str | bytes) -> bytes:
    return key if isinstance(key, bytes) else key.encode()


def _is_plain_array(entry: Any) -> bool:
    return (
        isinstance(entry, h5py.Dataset)
        and entry.shape is not None
        and entry.dtype.kind in "fiu"
        and not (entry.external or entry.is_virtual)
    )
