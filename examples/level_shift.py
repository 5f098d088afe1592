"""Draws a series with a level shift and a spike, under three kinds of z-score.

Needs matplotlib.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import fastnorm

LENGTH, SHIFT, SPIKE = 1000, 400, 750


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for level_shift.png")
    path = parser.parse_args().out / "level_shift.png"

    x = np.random.default_rng(0).normal(20, 1, LENGTH)
    x[SHIFT:] += 25
    x[SPIKE] -= 12
    scores = {
        "zscore(x)": fastnorm.zscore(x),
        "rolling_zscore(x, 100)": fastnorm.rolling_zscore(x, 100),
        "ewm_zscore(x, halflife=25)": fastnorm.ewm_zscore(x, halflife=25),
    }

    figure = Figure((8, 6), layout="constrained")
    top, *others = figure.subplots(4, sharex=True)
    top.plot(x, color="black", linewidth=0.6)
    top.set_title("x", loc="left")
    for axes, (call, z) in zip(others, scores.items(), strict=True):
        title = f"{call}: the shift scores {z[SHIFT]:.1f}, and the spike {z[SPIKE]:.1f}"
        axes.axhspan(-3, 3, color="0.92")
        axes.plot(z, linewidth=0.6)
        axes.set_ylim(-10, 10)
        axes.set_title(title, loc="left")
        print(title)
    figure.savefig(path, dpi=80)
    print(f"wrote {path}")


if __name__ == "__main__":
    main()
