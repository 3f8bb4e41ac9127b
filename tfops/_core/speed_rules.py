"""The calls that `accelerate` leaves to the framework's own op, because ours may be slower.

A figure is the speed with our kernel over the speed without, in a training step of the layer
between two convolutions: 64 channels of 12,544 cells, with a batch of 128 in `mixed_bfloat16` on an
H100, or of 8 in float32 on a CPU. XLA's figures on a GPU are TensorFlow's, and stand for JAX too.
The benchmark's suite `rules` measures them.
"""

from typing import Any, NamedTuple


class Place(NamedTuple):
    """Where a call runs. `compiled` means by XLA or `torch.compile`, which fuse stock ops."""

    on_gpu: bool
    compiled: bool


class Case(NamedTuple):
    """All that the rules look at."""

    framework: str
    op: str
    on_gpu: bool
    compiled: bool
    learning: bool
    """Whether a backward pass is to follow."""

    spatial_rank: int
    channels_last: bool
    overlaps: bool = False
    strided: bool = False
    """Whether the result is smaller than the input, by a stride or by resizing."""

    wide: bool = False
    """Whether a cell lies in more windows than it does with 3×3 at stride 1."""

    feeds_convolution: bool = False
    interpolates: bool = False
    """Whether it is a resizing other than nearest."""

    deterministic: bool = False
    """Whether the user has asked for results that repeat bit for bit."""

    in_keras: bool = True
    """If not, it is a call in a plain PyTorch model."""


class Rule:
    """Holds for a `Case` whose fields have these values, or for a tuple one of its values.

    With `below`, it holds only for an input of fewer elements.
    """

    def __init__(self, reason: str, below: int | None = None, **fields: Any) -> None:
        self.reason, self.below = reason, below
        self.fields = {key: v if isinstance(v, tuple) else (v,) for key, v in fields.items()}

    def holds_for(self, case: Case) -> bool:
        """Compares the fields, but not the size."""
        return all(getattr(case, name) in values for name, values in self.fields.items())


_WINDOW = "the compiler is as fast on such a window"
_FUSED = "without gradients, the compiler's fusion is faster"
_MEAN = "a plain mean is as fast"
_AS_FAST = "PyTorch's own kernel is as fast"
_FUSED_ANYWAY = "the compiler fuses it with its neighbours"
_LAYOUT = "the compiler would have to transpose around it"
_SMALL = "the call costs more than it saves"
_XLA_GPU: Any = {"framework": ("tensorflow", "jax"), "compiled": True, "on_gpu": True}
_INDUCTOR: Any = {"framework": "torch", "compiled": True}
_EAGER_TORCH: Any = {"framework": "torch", "compiled": False}
_PLAIN_COMPILED: Any = {"in_keras": False, "compiled": True}
_PLAIN_CPU: Any = {"in_keras": False, "on_gpu": False, "compiled": False}
_PLAIN_GPU: Any = {"in_keras": False, "on_gpu": True, "compiled": False}
_ENLARGING: Any = {"interpolates": True, "strided": False}
_OVERLAPPING_STRIDES: Any = {"spatial_rank": 2, "overlaps": True, "strided": True}
_ADAPTIVE = ("adaptive_max_pool", "adaptive_avg_pool")
_COPYING_PADS = ("pad", "wrap_pad")
_OFTEN_FASTER = ("max_pool", "avg_pool", "lp_pool", "resize", *_COPYING_PADS)

# Where a plain PyTorch model differs from Keras's. A limit is on the input or the result, whichever
# is larger. A pair is PyTorch's time and ours in µs for the op alone, with any gradient.
_PLAIN_RULES = (
    Rule(_FUSED_ANYWAY, **_PLAIN_COMPILED, on_gpu=False),
    # 5/1 and 7/1 give 4.0 to 12.6, and 3.9 to 11.5 in inference. 3/1 gives 1.01 and 1.12.
    Rule(_SMALL, **_PLAIN_COMPILED, wide=True, below=2**24),
    Rule(_SMALL, **_PLAIN_COMPILED, **_ENLARGING, learning=False, below=2**25),  # 1.39.
    Rule(_FUSED, **_PLAIN_COMPILED, learning=False),
    Rule(_SMALL, **_PLAIN_COMPILED, **_ENLARGING, below=2**23),  # 3.4 to 13.
    Rule(_SMALL, **_PLAIN_COMPILED, op=("lrn", *_ADAPTIVE), below=2**24),  # 1.08 to 3.8.
    Rule(_SMALL, **_PLAIN_COMPILED, op="max_pool", spatial_rank=3, below=2**24),  # 1.10 and 1.23.
    # All of ResNet18: 1.06. GoogLeNet: 1.10. SqueezeNet: 1.31.
    Rule(_SMALL, **_PLAIN_COMPILED, **_OVERLAPPING_STRIDES, op="max_pool", below=2**24),
    Rule(_LAYOUT, **_PLAIN_COMPILED, channels_last=False),
    # All of CycleGAN: 1.13.
    Rule(_SMALL, **_PLAIN_COMPILED, op="pad", feeds_convolution=True, below=2**24),
    Rule(_FUSED_ANYWAY, **_PLAIN_COMPILED),
    Rule(_AS_FAST, in_keras=False, op="max_unpool"),  # CPU 4801 and 5980.
    Rule(_AS_FAST, in_keras=False, op="resize", channels_last=True, strided=True),  # 1121 and 1473.
    # One core, in float32. Our call costs it 20 µs more, and 60 µs with the gradient.
    Rule(_SMALL, **_PLAIN_CPU, op=("lrn", "cubic_resize"), below=2**12),  # At 2**14, 495 and 81.
    Rule(_AS_FAST, **_PLAIN_CPU, op=_COPYING_PADS, learning=False),  # 373 and 570.
    Rule(_AS_FAST, **_PLAIN_CPU, op=_ADAPTIVE, channels_last=True),  # 681 and 1610.
    Rule(_AS_FAST, **_PLAIN_CPU, op="avg_pool", channels_last=True, overlaps=False),  # Level.
    Rule(_AS_FAST, **_PLAIN_CPU, spatial_rank=1, channels_last=True),  # 1179 and 1396.
    Rule(_SMALL, **_PLAIN_CPU, op=("resize", "pad"), channels_last=True, below=2**21),
    # Between convolutions, 0.94 to 1.01 in training below the limit, and 1.08 to 1.23 at thrice it.
    Rule(_SMALL, **_PLAIN_CPU, op="max_pool", channels_last=True, below=2**20),
    Rule(_SMALL, **_PLAIN_CPU, op=_OFTEN_FASTER, channels_last=True, below=2**18),  # 630 and 227.
    Rule(_SMALL, **_PLAIN_CPU, op="max_pool", spatial_rank=1, learning=False, below=2**17),
    Rule(_SMALL, **_PLAIN_CPU, op=(*_ADAPTIVE, *_COPYING_PADS), below=2**17),
    Rule(_SMALL, **_PLAIN_CPU, op=_OFTEN_FASTER, below=2**15),  # At 2**16, 274 and 104.
    Rule(_SMALL, **_PLAIN_CPU, op=("roi_align", "roi_pool"), below=2**17),  # Of the result.
    # In bfloat16. Our call costs the host 30 µs more, and 100 µs with the gradient.
    Rule(_SMALL, **_PLAIN_GPU, op=("lrn", "cubic_resize"), below=2**20),  # 418 and 346.
    Rule(_SMALL, **_PLAIN_GPU, op="lp_pool", below=2**22),  # 360 and 285.
    Rule(_SMALL, **_PLAIN_GPU, op="zero_pad", below=2**26),  # At 2**24, 112 and 196.
    Rule(_AS_FAST, **_PLAIN_GPU, op="adaptive_avg_pool", learning=False),  # 55 and 59.
    Rule(_SMALL, **_PLAIN_GPU, op="adaptive_avg_pool", below=2**24),  # 456 and 240.
    Rule(  # PyTorch's result has its channels first. 135 and 176.
        _AS_FAST,
        **_PLAIN_GPU,
        op="pad",
        channels_last=True,
        learning=False,
        feeds_convolution=False,
    ),
    Rule(_SMALL, **_PLAIN_GPU, interpolates=True, channels_last=False, below=2**23),
    Rule(_SMALL, **_PLAIN_GPU, op="resize", below=2**25),  # At 2**24, 384 and 332.
    Rule(_SMALL, **_PLAIN_GPU, op=("roi_align", "roi_pool"), below=2**22),
)

RULES = (
    *_PLAIN_RULES,
    # GPU 1.00, where ours is XLA's own. CPU 0.95 under torch.compile.
    Rule("the compiler fuses padding with its neighbours", op="zero_pad", compiled=True),
    Rule("stock padding is about as fast", op="zero_pad", framework="jax"),  # CPU 1.02.
    Rule(  # 0.94. A GPU gives 1.07.
        "TensorFlow can fold it into the convolution that follows",
        op="zero_pad",
        framework="tensorflow",
        on_gpu=False,
        feeds_convolution=True,
    ),
    # GPU 0.62 under XLA. Without XLA, TensorFlow gives 1.9 on a GPU and 1.16 on a CPU.
    Rule(_MEAN, op="global_avg_pool", compiled=True),
    Rule(_MEAN, op="global_avg_pool", framework="torch"),  # GPU 0.85, CPU 0.88.
    Rule(_MEAN, op="global_avg_pool", framework="jax"),  # CPU 1.07, but 0.90 in inference.
    # GPU 0.86, CPU 1.04. XLA gives 2.9 to 3.3 on a GPU.
    Rule(_AS_FAST, op="adaptive_avg_pool", framework="torch"),
    # XLA fuses an average and its gradient well, unless each cell lies in many windows: 3/1 gives
    # 1.09, and 3/2 in 1D 2.9. Maxima give 1.3 to 3.5 in any rank and layout.
    Rule(_WINDOW, **_XLA_GPU, op="avg_pool", overlaps=False),  # 2/2: 0.84.
    Rule(_WINDOW, **_XLA_GPU, op="avg_pool", channels_last=False),  # 3/1: 0.79.
    Rule(_WINDOW, **_XLA_GPU, op="avg_pool", spatial_rank=2, strided=True),  # 3/2: 0.98.
    Rule(_WINDOW, **_XLA_GPU, op="avg_pool", spatial_rank=3),  # 3/2: 0.95.
    # What remains on a GPU is max 3/2 in 2D: 1.07, and 1.23 with channels first.
    Rule(_WINDOW, **_INDUCTOR, on_gpu=True, op="avg_pool"),  # 3/1: 0.99.
    Rule(_WINDOW, **_INDUCTOR, on_gpu=True, op="max_pool", overlaps=False),  # 2/2: 0.87.
    Rule(_WINDOW, **_INDUCTOR, on_gpu=True, op="max_pool", spatial_rank=(1, 3)),  # Not measured.
    Rule(_WINDOW, **_INDUCTOR, op="avg_pool", overlaps=False),  # CPU 0.83 to 1.12 in four runs.
    # XLA's nearest takes 1.2 times the floor even alone. Its other modes take 3.5 to 28, or fail.
    Rule(
        _FUSED_ANYWAY,
        op="resize",
        compiled=True,
        on_gpu=True,
        interpolates=False,
    ),
    # All of VGG16: 0.99 under XLA.
    Rule(_FUSED, compiled=True, learning=False, on_gpu=True, interpolates=False),
    # After a ReLU, XLA's 2/2 takes less CPU time than ours. Its 3/2, 3/1 and adaptive take more.
    Rule(_FUSED, compiled=True, learning=False, op=("max_pool", "avg_pool"), overlaps=False),
    # Our call costs a Xeon about 15 µs more, and 50 µs with the gradient. The limit is an estimate
    # of where the kernel saves that much.
    Rule(_SMALL, **_EAGER_TORCH, on_gpu=True, op="resize", below=2**21),
    Rule(_SMALL, **_EAGER_TORCH, on_gpu=True, below=2**24),
    # Between depthwise convolutions, 1.05 to 1.15 on 6 million elements, and level on 1 million.
    Rule(_SMALL, **_EAGER_TORCH, op="zero_pad", below=2**22),
)

# Under determinism ours runs on these, whatever `RULES` say.
_XLA: Any = {"framework": ("tensorflow", "jax")}
_TORCH_GPU: Any = {"framework": "torch", "on_gpu": True}
UNREPEATABLE = (
    Rule(
        "XLA refuses the gradient, or adds it up cell by cell", **_XLA, op=("max_pool", *_ADAPTIVE)
    ),
    Rule("PyTorch refuses the gradient", **_TORCH_GPU, op=_ADAPTIVE),
    Rule("PyTorch refuses the gradient", **_TORCH_GPU, op=("max_pool", "avg_pool"), spatial_rank=3),
    Rule("PyTorch refuses the gradient", **_TORCH_GPU, interpolates=True),
    Rule("PyTorch refuses the gradient", **_TORCH_GPU, op=("pad", "roi_align", "roi_pool")),
    Rule("PyTorch refuses unpooling", **_TORCH_GPU, op="max_unpool"),
    Rule("PyTorch averages in 3-D", **_TORCH_GPU, op="lp_pool", spatial_rank=3),
    Rule("PyTorch averages in 3-D", **_TORCH_GPU, op="lrn", spatial_rank=(2, 3)),
)


def is_unrepeatable(case: Case) -> bool:
    """Tells whether the framework's own op would fail to repeat."""
    return any(rule.holds_for(case) for rule in UNREPEATABLE)


def rule_for(case: Case) -> Rule | None:
    """Returns the first rule that holds, or None if our kernel is to run at any size."""
    if case.deterministic and is_unrepeatable(case):
        return None
    return next((rule for rule in RULES if rule.holds_for(case)), None)
