"""Suppression in an ONNX file from PyTorch, whose trace would hold only one run's rounds."""

from collections.abc import Callable
from typing import Any

import torch


def as_onnx_op(
    run: Callable[[Any, Any], Any],
    scores: Any,
    boxes: Any,
    threshold: float,
    wanted: int,
    absent: float,
) -> Any:
    """Gives `run(scores, boxes)`, which the exporter writes as ONNX's NonMaxSuppression."""

    class Kept(torch.autograd.Function):
        """The group, the class 0 and the place of each box that is kept."""

        @staticmethod
        def forward(_: Any, boxes: Any, scores: Any) -> Any:
            return torch.nonzero(run(scores[:, 0], boxes)[:, None] > absent)

        @staticmethod
        def symbolic(graph: Any, boxes: Any, scores: Any) -> Any:
            limits = (
                graph.op("Constant", value_t=torch.tensor([n]))
                for n in (wanted, float(threshold), absent)
            )
            return graph.op("NonMaxSuppression", boxes, scores, *limits)

    # ONNX turns an inverted box round, where Caffe gives it no area.
    boxes = torch.cat([boxes[:, :, :2], torch.maximum(boxes[:, :, :2], boxes[:, :, 2:])], 2)
    kept = Kept.apply(boxes, scores[:, None]).reshape(-1, 3)
    places, flat = kept[:, 0] * scores.shape[1] + kept[:, 2], scores.reshape(-1)
    return torch.full_like(flat, absent).scatter(0, places, flat[places]).reshape(scores.shape)
