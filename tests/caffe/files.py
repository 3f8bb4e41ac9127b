"""Writes small Caffe files. The binary encoder is independent of the loader's schema."""

import h5py
import numpy as np


def layer(kind, name, bottoms="", tops=None, settings=""):
    """One line of a prototxt. Blob names are separated by spaces; the top defaults to `name`."""
    blobs = [f'bottom: "{blob}"' for blob in bottoms.split()]
    blobs += [f'top: "{blob}"' for blob in (name if tops is None else tops).split()]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(blobs)} {settings} }}\n'


def input_layer(*shape, name="data"):
    return layer("Input", name, settings=f"input_param {{ shape {{ dim: {list(shape)} }} }}")


def conv(name, bottom, filters, settings="kernel_size: 1", extra=""):
    block = f"convolution_param {{ num_output: {filters} {settings} }} {extra}"
    return layer("Convolution", name, bottom, settings=block)


def dense(name, bottom, units, extra=""):
    block = f"inner_product_param {{ num_output: {units} }} {extra}"
    return layer("InnerProduct", name, bottom, settings=block)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def number(field, value):
    return varint(field << 3) + varint(value)


def record(field, payload):
    return varint(field << 3 | 2) + varint(len(payload)) + payload


def blob(array, legacy=False, values="packed"):
    array = np.asarray(array)
    if legacy:
        shape = (1,) * (4 - array.ndim) + array.shape
        head = b"".join(number(field, size) for field, size in enumerate(shape, 1))
    else:
        head = record(7, record(1, b"".join(map(varint, array.shape))))
    if values == "double":
        return head + record(8, array.astype("<f8").tobytes())
    if values == "raw":
        kind = ["<f8", "<f4", "<f2", "<i4", "<u4"].index(array.dtype.str)
        return head + number(10, kind) + record(12, array.tobytes())
    if values == "unpacked":
        return head + b"".join(b"\x2d" + value.tobytes() for value in array.astype("<f4").flat)
    return head + record(5, array.astype("<f4").tobytes())


def caffemodel(weights, version=2, **blob_options):
    """The bytes of a weights file, from a list of arrays for each layer name."""
    name_field, blob_field = {2: (1, 7), 1: (4, 6), 0: (1, 50)}[version]
    net = record(1, b"net")
    for name, arrays in weights.items():
        body = record(name_field, name.encode())
        body += b"".join(record(blob_field, blob(array, **blob_options)) for array in arrays)
        net += record(100 if version == 2 else 2, record(1, body) if version == 0 else body)
    return net


def write_hdf5(path, weights):
    with h5py.File(path, "w") as file:
        for name, arrays in weights.items():
            group = file.require_group(f"data/{name}")
            for index, array in enumerate(arrays):
                group[str(index)] = array
    return path


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_net(folder, text, weights=None):
    """Returns the first arguments of `load`."""
    paths = [write(folder / "net.prototxt", text)]
    if weights is not None:
        paths.append(write(folder / "net.caffemodel", caffemodel(weights)))
    return paths
