"""Random small training nets, with their solvers and data."""

import random
from typing import NamedTuple

import numpy as np

from tests.caffe.files import layer

STEPS, BATCH, CLASSES = 20, 4, 3
IMAGE = (2, 6, 5)
RULES = ("SGD", "Nesterov", "Adam")
POLICIES = {
    "fixed": "",
    "step": "gamma: 0.5 stepsize: 6",
    "exp": "gamma: 0.93",
    "inv": "gamma: 0.2 power: 0.75",
    "multistep": "gamma: 0.5 stepvalue: 4 stepvalue: 4 stepvalue: 13",
    "poly": "power: 1.5",
    "sigmoid": "gamma: -0.3 stepsize: 9",
}
HEADS = (
    "softmax",
    "pixels",
    "sigmoid",
    "euclidean",
    "hinge",
    "contrastive",
    "sliced",
    "own",
    "sum",
)
FILLERS = 'weight_filler { type: "xavier" } bias_filler { type: "gaussian" std: 0.1 }'


class Case(NamedTuple):
    """`net` lacks its data layer. `blobs` are that layer's tops, in Caffe's layout."""

    net: str
    solver: str
    blobs: dict
    batch: int


def random_case(seed):
    """Successive seeds go through every rule, policy and head."""
    rng, values = random.Random(seed), np.random.default_rng(seed)
    rule, policy = RULES[(seed + seed // len(HEADS)) % 3], list(POLICIES)[seed % len(POLICIES)]
    iter_size = rng.choice([1, 1, 2, 3])
    solver = f"""type: "{rule}" base_lr: {0.003 if rule == "Adam" else 0.01} max_iter: 25
        lr_policy: "{policy}" {POLICIES[policy]} iter_size: {iter_size}
        momentum: {rng.choice([0, 0.5, 0.9])} weight_decay: {rng.choice([0, 0.01, 0.05])}
        regularization_type: "{rng.choice(["L1", "L2", "L2"])}"
        {rng.choice(["", "clip_gradients: 0.7", "clip_gradients: 3"])}
        {rng.choice(["delta: 1e-3", "delta: 1e-4 momentum2: 0.9"])}\n"""
    count = STEPS * iter_size * BATCH
    blobs = {"data": values.standard_normal((count, *IMAGE))}
    net = _trunk(rng)
    for index, kind in enumerate([HEADS[seed % len(HEADS)], *rng.sample(HEADS, rng.randrange(3))]):
        head, label = _head(kind, str(index), rng, values, count)
        net += head
        blobs |= {} if label is None else {f"label{index}": label}
    return Case(net, solver, {name: np.float32(x) for name, x in blobs.items()}, BATCH)


def _specs(rng, shared=""):
    names = [f'name: "{shared}{part}"' if shared else "" for part in "wb"]
    rates = [rng.choice(["", "lr_mult: 0", "lr_mult: 2", "lr_mult: 0.3"]) for _ in names]
    decays = [rng.choice(["", "decay_mult: 0", "decay_mult: 3"]) for _ in names]
    specs = zip(names, rates, decays, strict=True)
    return " ".join(f"param {{ {' '.join(spec)} }}" for spec in specs)


def _conv(name, bottom, filters, specs, settings="kernel_size: 3 pad: 1"):
    block = f"convolution_param {{ num_output: {filters} {settings} {FILLERS} }} {specs}"
    return layer("Convolution", name, bottom, settings=block)


def _dense(name, bottom, units, specs):
    block = f"inner_product_param {{ num_output: {units} {FILLERS} }} {specs}"
    return layer("InnerProduct", name, bottom, settings=block)


def _trunk(rng):
    """Makes the blobs `map`, of the image's size, and `features`."""
    is_normalized = rng.random() < 0.4
    # The gradient of a bias before a BatchNorm is all rounding error, which Adam magnifies.
    bias = f"param {{ lr_mult: {0 if is_normalized else 2} decay_mult: 0 }}"
    net = _conv("conv", "data", 4, f"param {{ lr_mult: 1 }} {bias}")
    if is_normalized:
        net += layer("BatchNorm", "bn", "conv", "conv")
        scale = f"scale_param {{ bias_term: true }} {_specs(rng)}"
        net += layer("Scale", "scale", "conv", "conv", scale)
    net += layer(rng.choice(["ReLU", "PReLU", "TanH", "ELU"]), "map", "conv")
    method = rng.choice(["MAX", "AVE"])
    pooling = f"pooling_param {{ pool: {method} kernel_size: 3 stride: 2 }}"
    net += layer("Pooling", "pool", "map", settings=pooling)
    net += layer("LRN", "norm", "pool", settings="lrn_param { local_size: 3 alpha: 0.5 }")
    return net + _dense("features", "norm", 6, _specs(rng))


def _head(kind, n, rng, values, count):
    """The layers from the trunk to one loss, and its labels."""
    out, label, loss = f"out{n}", f"label{n}", f"loss{n}"
    both, specs = f"{out} {label}", _specs(rng)
    weight = rng.choice(["", "loss_weight: 0.3", "loss_weight: 2"])
    ignored = rng.choice(["", "ignore_label: 1"])
    normalization = rng.choice(
        ["", "normalize: false", "normalize: true"]
        + [f"normalization: {name}" for name in ("FULL", "VALID", "BATCH_SIZE", "NONE")]
    )
    if kind == "pixels" and normalization.endswith(("false", "SIZE", "NONE")):
        weight = "loss_weight: 0.02"
    counting = f"{weight} loss_param {{ {ignored} {normalization} }}"
    classes = values.integers(0, CLASSES, count)
    scores = _dense(out, "features", CLASSES, specs)
    pixels = _conv(out, "map", CLASSES, specs, "kernel_size: 1")
    ranking = (
        f"accuracy_param {{ top_k: {rng.choice([1, 2])} {ignored} }} include {{ phase: TEST }}"
    )
    accuracy = layer("Accuracy", f"accuracy{n}", both, settings=ranking)
    softmax = layer("SoftmaxWithLoss", loss, both, settings=counting)
    if kind == "softmax":
        return scores + softmax + accuracy, classes
    if kind == "pixels":
        return pixels + softmax + accuracy, values.integers(0, CLASSES, (count, 1, *IMAGE[1:]))
    if kind == "sigmoid":
        entropy = layer("SigmoidCrossEntropyLoss", loss, both, settings=counting)
        return scores + entropy, values.choice([0, 0.25, 1], (count, CLASSES))
    if kind == "euclidean":
        bottoms = rng.choice([both, f"{label} {out}"])
        distance = layer("EuclideanLoss", loss, bottoms, settings="loss_weight: 0.05")
        return pixels + distance, values.standard_normal((count, CLASSES, *IMAGE[1:]))
    if kind == "hinge":
        norm = f"{weight} hinge_loss_param {{ norm: {rng.choice(['L1', 'L2'])} }}"
        return scores + layer("HingeLoss", loss, both, settings=norm) + accuracy, classes
    if kind == "contrastive":
        specs, legacy = _specs(rng, shared=out), rng.choice(["true", "false"])
        margin = f"{weight} contrastive_loss_param {{ margin: 1.5 legacy_version: {legacy} }}"
        net = _dense(out, "features", 2, specs) + layer("Sigmoid", f"other{n}", "features")
        net += _dense(f"twin{n}", f"other{n}", 2, specs)
        net += layer("ContrastiveLoss", loss, f"{out} twin{n} {label}", settings=margin)
        return net, classes % 2
    if kind == "sliced":
        net = scores + layer("Slice", f"slice{n}", label, f"first{n} second{n}")
        net += layer("SoftmaxWithLoss", loss, f"{out} first{n}", settings=counting)
        net += layer("HingeLoss", f"hinge{n}", f"{out} second{n}")
        return net, values.integers(0, CLASSES, (count, 2))
    if kind == "own":  # An autoencoder, which stops its gradient or not.
        stop = rng.choice(["", "propagate_down: false"])
        net = _dense(out, "features", np.prod(IMAGE), f"{specs} {stop}")
        net += layer("Flatten", f"flat{n}", "data")
        return net + layer(
            "EuclideanLoss", loss, f"{out} flat{n}", settings="loss_weight: 0.1"
        ), None
    operation = rng.choice(["SUM", "ASUM", "SUMSQ", "MEAN"])
    reduction = f"reduction_param {{ operation: {operation} axis: {rng.randrange(2)} coeff: 0.5 }}"
    net = scores + layer("Reduction", loss, out, settings=f"{reduction} loss_weight: 0.1")
    return net + layer("TanH", f"squashed{n}", out, settings="loss_weight: 0.2"), None
