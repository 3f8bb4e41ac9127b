"""The windows that only max and average pooling have CUDA tiles for, at every width of lanes."""

import pytest

from tests.support.cases import check_on_every_kernel, make_cases, normal_values, special_values
from tests.support.samples import window
from tests.support.table import OP, each_op

POOLINGS = ["max_pool_all_ties", "max_pool_indices", "avg_pool", "avg_pool_with_pad"]
# Channels in whole, half and quarter packs, and odd ones. Rows in packs, and wider than a block.
IMAGES = [(2, 16, 9, 16), (3, 12, 14, 14), (2, 6, 7, 11), (5, 3, 16, 24), (1, 1, 9, 2064)]
# More sequences than a strip has rows, and fewer.
SEQUENCES = [(11, 16, 64), (9, 3, 37), (1, 8, 2064), (300, 1, 8), (7, 5, 4)]
SAMPLES = [
    *(window(shape, 1, 2, 0, ceil_mode) for shape in IMAGES for ceil_mode in (False, True)),
    *(window(shape, 2, 1, padding) for shape in IMAGES for padding in (0, 1, "same")),
    *(
        window(shape, size, stride, padding, ceil_mode)
        for shape in SEQUENCES
        for size, stride in [(2, 2), (3, 1), (3, 2), (3, 3), (4, 4)]
        for padding, ceil_mode in [(0, False), (1, False), ((size - 1, 0), True)]
    ),
    # An axis that is only copied joins the batch or the channels.
    window((2, 3, 10, 16), (1, 3), 1, (0, 1)),
    window((2, 3, 10, 4, 6), (3, 1, 1), 1, (1, 0, 0)),
]


@each_op([OP[name] for name in POOLINGS], always=True)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("values", [normal_values, special_values], ids=["plain", "special"])
def test_against_the_oracle(op, dtype, values, data_format, device):
    cases = make_cases(op, SAMPLES, dtype, data_format, values)
    check_on_every_kernel(cases, device, "eager")
