"""Reads blobs: a binary .caffemodel of any age, HDF5 weights, and a mean image."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from keras_layers.caffe import _limits
from keras_layers.caffe._problems import DamageError, file_error
from keras_layers.caffe._read import files, hdf5, schema
from keras_layers.caffe._read.source import Source

_LAYER_MESSAGES = {100: "Weights", 2: "V1Weights"}  # by their field number in a net
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type
_LEGACY_AXES = ("num", "channels", "height", "width")
_RAW_TYPES = ("<f8", "<f4", "<f2", "<i4", "<u4")  # by `raw_data_type`


@dataclass
class StoredLayer:
    """The blobs that a weights file holds for one layer."""

    blobs: dict[int, np.ndarray] = field(default_factory=dict)  # HDF5 leaves out shared ones
    faults: list[str] = field(default_factory=list)


def read_weights(source: Source) -> dict[str, StoredLayer]:
    """The layers that have blobs, by name, in the order of the file."""
    kind = files.identify(source)
    files.check_size(source, _limits.WEIGHTS_BYTES, "weights")
    try:
        layers = _read_hdf5(source) if kind == "hdf5" else _read_binary(source)
    except DamageError as damage:
        if kind == "text":
            message = (
                "this is text, such as a prototxt, not weights; are the net and the weights "
                "swapped? (If it is the start of a weights file, that is truncated.)"
            )
        elif kind == "binary" and _holds_one_blob(source):
            message = "this is a mean image, not weights; read it with `read_mean`"
        else:
            message = str(damage)
        raise file_error(source.name, message) from None
    return layers


def read_blob(source: Source) -> np.ndarray:
    """The array in a file that holds one blob."""
    files.identify(source)
    files.check_size(source, _limits.WEIGHTS_BYTES, "a mean image")
    blob = schema.new_message("PackedBlob")
    try:
        blob.ParseFromString(source.read())
        return to_array(blob)
    except (DecodeError, ValueError) as error:
        message = f"the file is truncated, or is not a mean image (.binaryproto): {error}"
        raise file_error(source.name, message) from None


def to_array(blob: Any) -> np.ndarray:
    """The values of a Blob or PackedBlob message; a ValueError if they don't fill its shape."""
    if any(blob.HasField(axis) for axis in _LEGACY_AXES):
        shape = tuple(getattr(blob, axis) for axis in _LEGACY_AXES)
    else:
        shape = tuple(blob.shape.dim[: _limits.BLOB_AXES + 1])
    if len(shape) > _limits.BLOB_AXES or min(shape, default=0) < 0:
        raise ValueError(f"it has the impossible shape {shape}")

    if blob.DESCRIPTOR.name == "Blob":
        values = np.array(blob.double_data or blob.data, np.float64)
    elif blob.HasField("raw_data"):
        values = _raw_values(blob, shape)
    elif blob.double_data:
        values = np.frombuffer(b"".join(blob.double_data), "<f8")
    elif blob.data:
        values = np.frombuffer(b"".join(blob.data), "<f4")
    else:  # Numbers written one by one are unknown fields of a PackedBlob.
        unpacked = schema.new_message("Blob")
        unpacked.ParseFromString(blob.SerializeToString())
        return to_array(unpacked)
    if values.size != math.prod(shape):
        raise ValueError(f"it has shape {shape} but holds {values.size:,} float values")
    return values.reshape(shape)


def _raw_values(blob: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The form that NVIDIA's fork and OpenCV's `shrinkCaffeModel` write."""
    if not 0 <= blob.raw_data_type < len(_RAW_TYPES):
        raise ValueError(f"its raw_data has the unknown type {blob.raw_data_type}")
    raw, dtype = blob.raw_data, np.dtype(_RAW_TYPES[blob.raw_data_type])
    if len(raw) != (needed := math.prod(shape) * dtype.itemsize):
        raise ValueError(
            f"its raw_data has {len(raw):,} bytes, but shape {shape} in {dtype.name} takes "
            f"{needed:,}"
        )
    return np.frombuffer(raw, dtype).astype(np.promote_types(dtype, "float32"), copy=False)


def _holds_one_blob(source: Source) -> bool:
    try:
        read_blob(source)
    except ValueError:
        return False
    return True


def _read_binary(source: Source) -> dict[str, StoredLayer]:
    layers: dict[str, StoredLayer] = {}
    has_layers = False
    with source.open() as file:
        for number, length in _records(file, source.size()):
            if number in _LAYER_MESSAGES:
                has_layers = True
                name, stored = _read_layer(file, length, _LAYER_MESSAGES[number])
                if stored.blobs or stored.faults:
                    layers[name] = stored
    if not has_layers:
        raise DamageError(
            "the file holds no layers: it is truncated, or is not weights (a .solverstate?)"
        )
    return layers


def _records(file: BinaryIO, size: int) -> Iterator[tuple[int, int]]:
    """Stops at the start of each length-delimited field of the net, giving its number and length.

    Parsing one layer at a time keeps one copy of the weights in memory, not three.
    """
    for _ in range(_limits.RECORDS):
        if file.tell() == size:
            return
        number, wire_type = divmod(_read_varint(file), 8)
        if number == 0 or wire_type not in (_VARINT, _LENGTH_DELIMITED, *_FIXED_WIDTHS):
            raise DamageError(f"the file is damaged at byte {file.tell():,}, or is not weights")
        if wire_type == _VARINT:
            _read_varint(file)
            continue
        length = _FIXED_WIDTHS.get(wire_type) or _read_varint(file)
        end = file.tell() + length
        if end > size:
            raise DamageError(
                f"the file is truncated, or is not weights: it has {size:,} bytes, but its last "
                f"record runs to byte {end:,}"
            )
        if wire_type == _LENGTH_DELIMITED:
            yield number, length
        file.seek(end)
    raise DamageError(f"the file has more records than the limit of {_limits.RECORDS:,}")


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise DamageError("the file is truncated: it ends inside a number")
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DamageError(f"the file is damaged at byte {file.tell():,}, or is not weights")


def _read_layer(file: BinaryIO, length: int, message_name: str) -> tuple[str, StoredLayer]:
    start = file.tell()
    layer = schema.new_message(message_name)
    try:
        layer.ParseFromString(file.read(length))
    except DecodeError:
        raise DamageError(f"the layer at byte {start:,} is damaged, or is not a layer") from None
    if message_name == "V1Weights" and layer.HasField("layer"):
        layer = layer.layer
    if len(layer.blobs) > _limits.BLOBS_PER_LAYER:
        raise DamageError(f"a layer has more blobs than the limit of {_limits.BLOBS_PER_LAYER:,}")
    return files.decode_name(layer.name), stored_layer(layer.blobs)


def stored_layer(blobs: Any) -> StoredLayer:
    """Converts a layer's blob messages. A bad one matters only if the layer is in use."""
    stored = StoredLayer()
    for index, blob in enumerate(blobs):
        try:
            stored.blobs[index] = to_array(blob)
        except (DecodeError, ValueError) as error:  # noqa: PERF203
            stored.faults.append(f"weight {index} is damaged: {error}")
    return stored


def _read_hdf5(source: Source) -> dict[str, StoredLayer]:
    layers: dict[str, StoredLayer] = {}
    for name, index, array in hdf5.read_blobs(source):
        layers.setdefault(name, StoredLayer()).blobs[index] = array
    return layers
