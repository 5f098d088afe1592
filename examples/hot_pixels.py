"""Stretches a dim photograph with hot pixels by min-max and by percentiles, and draws both.

Needs scikit-learn, pillow and matplotlib. The photograph is scikit-learn's `china.jpg`, by
danielbuechele on Flickr, under CC BY 2.0.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_sample_image

import fastnorm

HOT_PIXELS = 40


def dim_exposure() -> np.ndarray:
    """The photograph as a 16-bit sensor sees it in poor light, with a few hot pixels."""
    rng = np.random.default_rng(0)
    raw = load_sample_image("china.jpg").astype(np.uint16) * 24 + 400
    rows, columns = (rng.integers(0, length, HOT_PIXELS) for length in raw.shape[:2])
    raw[rows, columns] = 65535
    return raw


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for hot_pixels.png")
    path = parser.parse_args().out / "hot_pixels.png"

    raw = dim_exposure()
    stretched = {
        "minmax_scale": fastnorm.minmax_scale(raw, (0, 255), axis=None, dtype=np.uint8),
        "percentile_scale": fastnorm.percentile_scale(
            raw, (1, 99), (0, 255), axis=None, dtype=np.uint8
        ),
    }

    figure = Figure((8, 3), layout="constrained")
    for axes, (name, image) in zip(figure.subplots(1, 2), stretched.items(), strict=True):
        title = f"{name}: {len(np.unique(image))} of 256 levels"
        axes.imshow(image)
        axes.set_title(title)
        axes.set_axis_off()
        print(title)
    figure.savefig(path, dpi=80)
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
