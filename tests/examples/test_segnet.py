"""examples/segnet.py."""

import re

import pytest

from tests.support.kernels import counting_launches


@pytest.mark.slow
def test_it_learns_to_segment_images_of_a_size_it_has_not_seen(example, capsys):
    pytest.importorskip("sklearn")
    with counting_launches() as launches:
        example("segnet").main([])
    summary = capsys.readouterr().out.splitlines()[-1]
    model, threshold = map(float, re.findall(r"\d\.\d\d", summary))
    assert model > threshold + 0.2
    assert sum(launches.values()) > 1000
