"""Runs a Caffe SSD on a photo, and draws its boxes.

    python examples/detect.py deploy.prototxt weights.caffemodel photo.jpg boxes.png

The defaults suit OpenCV's face detector. For MobileNet-SSD, add `--mean 127.5 --scale 0.007843`.
"""

import argparse

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from keras_layers import caffe


def parse_arguments() -> argparse.Namespace:
    """Returns the command line's arguments."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name in ("prototxt", "weights", "photo", "output"):
        parser.add_argument(name)
    parser.add_argument(
        "--size", type=int, nargs=2, default=(300, 300), metavar=("WIDTH", "HEIGHT")
    )
    parser.add_argument(
        "--mean", type=float, nargs="+", default=(104, 177, 123), help="blue, green, red"
    )
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--threshold", type=float, default=0.7, help="the lowest score drawn")
    return parser.parse_args()


def main() -> None:
    """Prints each detection, and saves the photo with their boxes."""
    args = parse_arguments()
    photo = ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB")
    # Pillow gives red, green and blue, and Caffe's nets take them the other way round.
    steps = {"size": args.size, "swap_rb": True, "mean": args.mean, "scale": args.scale}
    model = caffe.load(args.prototxt, args.weights, preprocess=steps | {"dtype": "uint8"})
    detections = model.predict_on_batch(np.asarray(photo)[None])[0, 0]

    pen = ImageDraw.Draw(photo)
    for _, label, score, *corners in detections[detections[:, 2] > args.threshold]:
        left, top, right, bottom = np.multiply(corners, photo.size * 2).round().astype(int).tolist()
        print(f"Class {label:.0f}, score {score:.2f}: ({left}, {top}) to ({right}, {bottom})")
        pen.polygon([left, top, right, top, right, bottom, left, bottom], outline="lime", width=3)
        pen.text((left + 5, top + 4), f"{label:.0f}: {score:.2f}", fill="lime")
    photo.save(args.output)


if __name__ == "__main__":
    main()
