"""Random small nets with odd settings, in the syntax of Caffe 1.0. Some are invalid on purpose."""

import random

from tests.caffe.files import input_layer, layer


class Draw(random.Random):
    def shape(self, *ranks):
        rank = self.choice(ranks or (2, 3, 4, 4, 4, 5))
        return [self.randint(2, 3)] + [self.randint(1, 7) for _ in range(rank - 1)]

    def maybe(self, name, *values):
        return f"{name}: {self.choice(values)} " if self.random() < 0.6 else ""

    def axis(self, shape, name="axis"):
        return self.maybe(name, *range(-len(shape), len(shape)))

    def per_axis(self, name, values, rank, repeats):
        form = self.randrange(4 if name == "kernel_size" else 5)
        if form == 0 and rank == 2 and name != "dilation":
            stem = name.removesuffix("_size")
            return f"{stem}_h: {self.choice(values)} {stem}_w: {self.choice(values)} "
        count = rank if form == 1 and repeats else form < 4
        return "".join(f"{name}: {self.choice(values)} " for _ in range(count))


def convolution(r):
    shape, group = r.shape(3, 4, 4, 4, 4, 5), r.choice([1, 1, 2, 3])
    shape[1] = group * r.randint(1, 2)
    shape[2:] = [size + 3 for size in shape[2:]]
    text = f"num_output: {group * r.randint(1, 3)} group: {group} " + r.maybe("bias_term", "false")
    sizes = {"kernel_size": (1, 2, 3, 4), "stride": (1, 1, 2, 3), "pad": (0, 1, 2)}
    for name, values in (sizes | {"dilation": (1, 1, 2)}).items():
        text += r.per_axis(name, values, len(shape) - 2, repeats=True)
    count = r.choice([1, 1, 1, 2])
    return [shape] * count, f"convolution_param {{ {text} }}", count


def pooling(r):
    method = r.choice(["MAX", "AVE"])
    text = "global_pooling: true"
    if r.random() < 0.9:
        sizes = {"kernel_size": (1, 2, 3, 4, 5), "stride": (1, 2, 3, 4), "pad": (0, 0, 1, 2)}
        text = "".join(r.per_axis(name, values, 2, False) for name, values in sizes.items())
    tops = 2 if method == "MAX" and r.random() < 0.2 else 1
    return [r.shape(4)], f"pooling_param {{ pool: {method} {text} }}", tops


def lrn(r):
    text = r.maybe("local_size", 1, 3, 4, 7, 9) + r.maybe("norm_region", "WITHIN_CHANNEL")
    text += r.maybe("alpha", 0, 0.3, 2) + r.maybe("beta", 0, 0.5, 1.3, -1) + r.maybe("k", 0.5, 2)
    return [r.shape(4)], f"lrn_param {{ {text} }}", 1


def inner_product(r):
    shape = r.shape()
    text = r.axis(shape) + r.maybe("transpose", "true") + r.maybe("bias_term", "false")
    return [shape], f"inner_product_param {{ num_output: {r.randint(1, 4)} {text} }}", 1


def simple(block="", **choices):
    def draw(r):
        text = "".join(r.maybe(name, *values) for name, values in choices.items())
        return [r.shape(1, 2, 3, 4, 4, 5)], block and f"{block} {{ {text} }}", 1

    return draw


def softmax(r):
    shape = r.shape()
    return [shape], f"softmax_param {{ {r.axis(shape)} }}", 1


def broadcast(block, *extras):
    def draw(r):
        shape = r.shape()
        axis = r.randrange(len(shape))
        count = r.randint(0, len(shape) - axis)
        text = f"axis: {r.choice([axis, axis - len(shape)])} {r.choice(['', *extras])} "
        if r.random() < 0.4 and count:
            return [shape, shape[axis : axis + count]], f"{block} {{ {text} }}", 1
        return [shape], f"{block} {{ {text} num_axes: {r.choice([count, count, -1])} }}", 1

    return draw


def concat(r):
    shape = r.shape()
    axis = r.randrange(len(shape))
    shapes = [[*shape[:axis], r.randint(1, 4), *shape[axis + 1 :]] for _ in range(r.randint(1, 3))]
    text = r.choice([f"axis: {axis}", f"axis: {axis - len(shape)}", f"concat_dim: {axis}"])
    return shapes, f"concat_param {{ {text} }}", 1


def slice_(r):
    shape, tops = r.shape(), r.randint(1, 3)
    axis = r.randrange(len(shape))
    shape[axis] = r.choice([6, 6, 5])
    text = r.choice([f"axis: {axis}", f"axis: {axis - len(shape)}", f"slice_dim: {axis}"])
    if r.random() < 0.6:
        text += "".join(f" slice_point: {n}" for n in sorted(r.sample(range(1, 6), tops - 1)))
    return [shape], f"slice_param {{ {text} }}", tops


def eltwise(r):
    count, text = r.randint(2, 3), r.maybe("operation", "PROD", "SUM", "MAX")
    if r.random() < 0.4:
        text += "".join(f"coeff: {r.choice([1, -1, 0, 0.5])} " for _ in range(count))
    return [r.shape()] * count, f"eltwise_param {{ {text} }}", 1


def flatten(r):
    shape = r.shape()
    return [shape], f"flatten_param {{ {r.axis(shape)} {r.axis(shape, 'end_axis')} }}", 1


def reshape(r):
    shape = [r.choice([2, 4, 6]) for _ in r.shape()]
    dims = [r.choice([0, 0, 1, 2, 2, 3]) for _ in range(r.randint(0, 3))]
    if r.random() < 0.85:
        dims.insert(r.randint(0, len(dims)), -1)
    text = r.axis(shape) + r.maybe("num_axes", -1, 0, 1, 2)
    return [shape], f"reshape_param {{ shape {{ dim: {dims} }} {text} }}", 1


def crop(r):
    like = r.shape(3, 4, 4, 5)
    axis = r.randrange(len(like))
    offsets = [r.randint(0, 2) for _ in range(r.choice([0, 1, len(like) - axis]))]
    text = f"axis: {r.choice([axis, axis - len(like)])} " + "".join(
        f"offset: {n} " for n in offsets
    )
    return [[size + r.randint(1, 3) for size in like], like], f"crop_param {{ {text} }}", 1


class Whole(list):
    """The shape of a bottom that holds only 0 and 1."""


def arg_max(r):
    shape = r.shape(1, 2, 3, 4, 4, 5)
    text = r.axis(shape) + r.maybe("top_k", 1, 2, 3) + r.maybe("out_max_val", "true")
    return [r.choice([shape, Whole(shape)])], f"argmax_param {{ {text} }}", 1


def with_axis(block, **choices):
    def draw(r):
        shape = r.shape()
        text = "".join(r.maybe(name, *values) for name, values in choices.items())
        return [shape], f"{block} {{ {r.axis(shape)} {text} }}", 1

    return draw


def spp(r):
    shape = [2, 3, r.randint(3, 14), r.randint(3, 14)]
    text = f"pyramid_height: {r.randint(1, 3)} {r.maybe('pool', 'AVE')}"
    return [shape], f"spp_param {{ {text} }}", 1


def embed(r):
    text = f"num_output: {r.randint(1, 4)} input_dim: 3 {r.maybe('bias_term', 'false')}"
    return [Whole(r.shape(1, 2, 3, 4))], f"embed_param {{ {text} }}", 1


def im2col(r):
    shapes, text, _ = convolution(r)
    if r.random() < 0.2:
        return [[2, *shapes[0]]], text.replace("{", "{ axis: 2"), 1
    return shapes[:1], text, 1


def recurrent(states):
    def draw(r):
        shape, units, exposes = r.shape(2, 3, 3, 4, 5), r.randint(1, 4), r.random() < 0.5
        shapes = [shape, Whole(shape[:2]), *[[shape[1], *r.shape(1, 3)]] * r.randint(0, 1)]
        shapes += [[1, shape[1], units]] * states * exposes
        text = f"recurrent_param {{ num_output: {units} expose_hidden: {str(exposes).lower()} }}"
        return shapes, text, 1 + states * exposes

    return draw


def parameter(r):
    return [], f"parameter_param {{ shape {{ dim: {r.shape(1, 2, 3, 4, 5)} }} }}", 1


def dummy_data(r):
    tops = r.randint(1, 2)
    text = "".join(f"shape {{ dim: {r.shape()} }} " for _ in range(r.choice([1, tops])))
    if r.random() < 0.3:
        text = "num: 2 channels: 3 height: 1 width: 4 "
    for _ in range(r.choice([0, 1, tops])):
        text += f"data_filler {{ value: {r.choice(NUMBERS)} }} "
    return [], f"dummy_data_param {{ {text} }}", tops


NUMBERS = (0, 1, -1, 0.5, 2)
TYPES = {
    "AbsVal": simple(),
    "BatchNorm": simple(
        "batch_norm_param",
        eps=(1e-3, 0.5),
        use_global_stats=("true", "false"),
        moving_average_fraction=(0, 0.9, 1, 1.5),
    ),
    "Bias": broadcast("bias_param"),
    "BNLL": simple(),
    "Concat": concat,
    "Convolution": convolution,
    "Crop": crop,
    "Deconvolution": convolution,
    "Dropout": simple("dropout_param", dropout_ratio=(0, 0.3)),
    "Eltwise": eltwise,
    "ELU": simple("elu_param", alpha=NUMBERS),
    "Exp": simple("exp_param", base=(-1, 1, 2, 0.5), scale=NUMBERS, shift=NUMBERS),
    "Flatten": flatten,
    "InnerProduct": inner_product,
    "Log": simple("log_param", base=(-1, 2, 0.5), scale=NUMBERS, shift=(0, 9)),
    "LRN": lrn,
    "Pooling": pooling,
    "Power": simple("power_param", power=(*NUMBERS, 3), scale=NUMBERS, shift=NUMBERS),
    "PReLU": simple("prelu_param", channel_shared=("true", "false")),
    "ReLU": simple("relu_param", negative_slope=NUMBERS),
    "Reshape": reshape,
    "Scale": broadcast("scale_param", "bias_term: true"),
    "Sigmoid": simple(),
    "Slice": slice_,
    "Softmax": softmax,
    "Split": lambda r: ([r.shape()], "", r.randint(1, 3)),
    "TanH": simple(),
    "ArgMax": arg_max,
    "BatchReindex": lambda r: ([r.shape(), Whole([r.randint(1, 5)])], "", 1),
    "DummyData": dummy_data,
    "Embed": embed,
    "Im2col": im2col,
    "LSTM": recurrent(2),
    "MVN": simple(
        "mvn_param", normalize_variance=("false",), across_channels=("true",), eps=(0.1, 2)
    ),
    "Parameter": parameter,
    "Reduction": with_axis("reduction_param", operation=("ASUM", "SUMSQ", "MEAN"), coeff=NUMBERS),
    "RNN": recurrent(1),
    "SPP": spp,
    "Threshold": simple("threshold_param", threshold=NUMBERS),
    "Tile": with_axis("tile_param", tiles=(1, 2, 3)),
}


def random_net(kind, seed):
    """The prototxt of a net of one layer of this type."""
    shapes, settings, tops = TYPES[kind](Draw(f"{kind} {seed}"))
    names = [f"{'whole' if isinstance(s, Whole) else 'x'}{i}" for i, s in enumerate(shapes)]
    text = "".join(input_layer(*s, name=name) for name, s in zip(names, shapes, strict=True))
    outputs = [f"y{i}" for i in range(tops)]
    text += layer(kind, "it", " ".join(names), " ".join(outputs), settings)
    if not shapes:  # A model needs an input, and a constant a reader.
        text += input_layer(2, 3, name="data")
        text += "".join(layer("TanH", f"{blob}_tanh", blob) for blob in ["data", *outputs])
    return text
