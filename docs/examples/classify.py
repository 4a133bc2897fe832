"""Name what is in a photo, with ResNet-50 written as plain `nd` calls."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from pretrained import Model, exit_for_missing_extra

import mxlite as mx
from mxlite import nd

try:
    from PIL import Image, ImageOps, UnidentifiedImageError
except ImportError as error:
    exit_for_missing_extra(error)

MODEL = "microsoft/resnet-50"

Weights = dict[str, nd.NDArray]


def convolve(x: nd.NDArray, weights: Weights, name: str, stride: int = 1) -> nd.NDArray:
    """Apply a convolution and its BatchNorm."""
    weight = weights[f"{name}.convolution.weight"]
    filters, _, size, _ = weight.shape
    x = nd.Convolution(
        x, weight, kernel=(size, size), stride=(stride,) * 2, pad=(size // 2,) * 2, num_filter=filters, no_bias=True
    )
    gamma, beta, mean, variance = (
        weights[f"{name}.normalization.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
    )
    return nd.BatchNorm(x, gamma, beta, mean, variance, eps=1e-5, fix_gamma=False)


def relu(x: nd.NDArray) -> nd.NDArray:
    return nd.Activation(x, act_type="relu")


def bottleneck(x: nd.NDArray, weights: Weights, name: str, stride: int) -> nd.NDArray:
    y = relu(convolve(x, weights, f"{name}.layer.0"))
    y = relu(convolve(y, weights, f"{name}.layer.1", stride))
    y = convolve(y, weights, f"{name}.layer.2")
    if y.shape != x.shape:
        x = convolve(x, weights, f"{name}.shortcut", stride)
    return relu(y + x)


def resnet50(x: nd.NDArray, weights: Weights) -> nd.NDArray:
    """Return each image's probabilities for the 1,000 classes of ImageNet."""
    x = relu(convolve(x, weights, "resnet.embedder.embedder", stride=2))
    x = nd.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            x = bottleneck(x, weights, f"resnet.encoder.stages.{stage}.layers.{block}", stride)
    x = nd.Pooling(x, global_pool=True, pool_type="avg")
    x = nd.FullyConnected(x, weights["classifier.1.weight"], weights["classifier.1.bias"], num_hidden=1000)
    return nd.softmax(x)


def read_photo(path: Path) -> Image.Image:
    """Return a photo upright, in 8-bit RGB, with white behind whatever is transparent."""
    try:
        with Image.open(path) as file:
            photo = ImageOps.exif_transpose(file)
    except UnidentifiedImageError:
        sys.exit(f"{path} is not an image in a format that Pillow reads")
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")
    if photo.mode.startswith("I") or photo.mode == "F":  # Pillow would clip these to 255, not scale them.
        grey = np.asarray(photo) / (1 if photo.mode == "F" else 65535)
        photo = Image.fromarray(np.rint(255 * grey / max(1, grey.max())).clip(0).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA")).convert("RGB")


def preprocess(photo: Image.Image, settings: dict[str, Any]) -> nd.NDArray:
    """Scale the shorter side, keep the centre and normalise the colours, as the model's authors do."""
    size = settings["size"]
    scaled = np.array(photo.size) * int(size / settings["crop_pct"]) // min(photo.size)
    corner = (scaled - size) // 2
    (left, top), (right, bottom) = np.array([corner, corner + size]) * photo.size / scaled
    centre = photo.resize((size, size), settings["resample"], box=(left, top, right, bottom))
    pixels = (nd.array(np.asarray(centre)) / 255 - nd.array(settings["image_mean"])) / nd.array(settings["image_std"])
    return nd.transpose(pixels, (2, 0, 1)).reshape(1, 3, size, size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--weights", type=Path, metavar="FOLDER", help=f"read {MODEL} from here, not from the hub")
    parser.add_argument("--profile", action="store_true", help="also show the kernels and times of a warm run")
    options = parser.parse_args()

    photo = read_photo(options.photo)
    model = Model(MODEL, options.weights)
    image = preprocess(photo, model.settings("preprocessor_config.json"))
    labels, weights = model.settings("config.json")["id2label"], model.weights()

    (probabilities,) = resnet50(image, weights).asnumpy()
    for index in np.argsort(-probabilities)[:5]:
        print(f"{probabilities[index]:6.1%}  {labels[str(index)]}")
    if options.profile:
        with mx.profile() as profile:
            resnet50(image, weights)
        print(f"\n{profile}")


if __name__ == "__main__":
    main()
