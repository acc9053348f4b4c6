"""Compress a photograph to a few colors. Give it your own: ``python photograph.py my.jpg``."""

import math
import sys

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps  # comes with matplotlib

import covey


def draw(path=None, n=2_000_000):
    with Image.open(path or get_sample_data("grace_hopper.jpg", asfileobj=False)) as photograph:
        photograph.thumbnail((math.isqrt(n), math.isqrt(n)))
        image = np.asarray(ImageOps.exif_transpose(photograph).convert("RGB"))
    pixels = image.reshape(-1, 3)

    figure, axes = plt.subplots(1, 4, figsize=(9, 3.2), layout="compressed")
    axes[0].imshow(image)
    axes[0].set_title("the original\n24 bits a pixel")
    for bits, ax in zip((2, 4, 6), axes[1:], strict=True):
        model = covey.KMeans(2**bits, random_state=0).fit(pixels)
        palette = model.cluster_centers_.round().astype(np.uint8)
        ax.imshow(palette[model.labels_].reshape(image.shape))
        error = math.sqrt(model.inertia_ / pixels.size)
        ax.set_title(f"{2**bits} colors\n{bits} bits, RMS error {error:.1f}")
    for ax in axes:
        ax.set_axis_off()
    return figure


if __name__ == "__main__":
    draw(*sys.argv[1:2])
    plt.show()
