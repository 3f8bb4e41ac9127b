"""SSD's and Faster R-CNN's layers, one box at a time in float64."""

import itertools
import math

import numpy as np


def priors(cells, image, sides, steps=None, offset=0.5, variances=(0.1,) * 4, clip=False):
    """`cells`, `image` and `steps` are (height, width); `sides` are (width, height)."""
    steps = steps or np.divide(image, cells)
    boxes = []
    for (row, column), (width, height) in itertools.product(np.ndindex(*cells), sides):
        x, y = (column + offset) * steps[1], (row + offset) * steps[0]
        boxes.append([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    boxes = np.array(boxes) / np.tile(image[::-1], 2)
    rows = [boxes.clip(0, 1) if clip else boxes, np.tile(variances, (len(boxes), 1))]
    return np.reshape(rows, (1, 2, -1))


def overlap(a, b, extra=0):
    width, height = (min(a[n + 2], b[n + 2]) - max(a[n], b[n]) + extra for n in range(2))
    if width <= 0 or height <= 0:
        return 0
    areas = sum((box[2] - box[0] + extra) * (box[3] - box[1] + extra) for box in (a, b))
    return width * height / (areas - width * height)


def suppress(boxes, order, threshold, eta=1, extra=0, most=math.inf):
    kept = []
    for index in order:
        if len(kept) < most and all(
            overlap(boxes[index], boxes[k], extra) <= threshold for k in kept
        ):
            kept.append(index)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def moved(boxes, deltas, extra=0):
    sides = boxes[:, 2:] - boxes[:, :2] + extra
    centres = boxes[:, :2] + sides / 2 + deltas[:, :2] * sides
    half = sides * np.exp(deltas[:, 2:]) / 2
    return np.hstack([centres - half, centres + half])


def detections(locations, scores, prior_rows, **fields):
    """Takes the prototxt's fields, and gives the rows without padding."""
    get, classes = fields.get, fields["num_classes"]
    corners, variances = prior_rows.astype(float).reshape(2, -1, 4)
    rows = []
    for image in range(len(scores)):
        found = []
        for label in sorted(set(range(classes)) - {get("background_label_id", 0)}):
            deltas = locations[image].reshape(len(corners), -1, 4)
            deltas = deltas[:, 0 if get("share_location", True) else label]
            deltas = deltas * (1 if get("variance_encoded_in_target") else variances)
            boxes = {
                "CORNER": corners + deltas,
                "CORNER_SIZE": corners + deltas * np.tile(corners[:, 2:] - corners[:, :2], 2),
                "CENTER_SIZE": moved(corners, deltas),
            }[get("code_type", "CORNER")]
            boxes = boxes.clip(0, 1) if get("clip") else boxes
            own = scores[image].reshape(-1, classes)[:, label]
            floor = get("confidence_threshold", -np.inf)
            order = [n for n in np.argsort(-own, kind="stable") if own[n] > floor][: get("top_k")]
            kept = suppress(boxes, order, get("nms_threshold", 0.3), get("eta", 1))
            found += [[image, label, own[n], *boxes[n]] for n in kept]
        found = sorted(found, key=lambda row: -row[2])[: get("keep_top_k")]
        rows += sorted(found, key=lambda row: row[1])
    return np.reshape(rows, (-1, 7))


def proposals(scores, deltas, info, stride, scales):
    """The boxes and the scores of one image, whose arrays are in Caffe's layout."""
    sides = [(w * s, h * s) for w, h in ((23, 12), (16, 16), (11, 22)) for s in scales]
    anchors = [
        np.array([1 - w, 1 - h, w - 1, h - 1]) / 2 + 7.5 + np.tile([column, row], 2) * stride
        for (row, column), (w, h) in itertools.product(np.ndindex(*scores.shape[1:]), sides)
    ]
    boxes = moved(np.array(anchors), deltas.transpose(1, 2, 0).reshape(-1, 4), extra=1)
    boxes = boxes.clip(0, np.tile(info[1::-1], 2) - 1)
    scores = scores[len(sides) :].transpose(1, 2, 0).ravel()
    is_large = (boxes[:, 2:] - boxes[:, :2] + 1).min(1) >= 16 * info[2]
    order = [n for n in np.argsort(-scores, kind="stable") if is_large[n]][:6000]
    kept = suppress(boxes, order, 0.7, extra=1, most=300)
    return boxes[kept], scores[kept]
