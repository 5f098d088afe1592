"""Gradient descent on two features of very different range: raw, min-max scaled and z-scored.

A linear model predicts the progress of diabetes from age (19 to 79) and the logarithm of serum
triglycerides (3.3 to 6.1). Every scaling starts from the same predictions, and gets the best of
600 learning rates. The picture has the intercept solved exactly, which leaves two weights to draw.
"""

from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from training import Array, parse_arguments, run_all, save

import fastnorm

SCALINGS = {"raw": np.asarray, "min-max": fastnorm.minmax_scale, "z-score": fastnorm.zscore}
INTERCEPTS = ("solved", "learned")
TOLERANCE = 1e-4  # of the excess loss at the start


def problem(scaling: str, intercept: str, seed: int) -> tuple[Array, Array, Array]:
    """The features, the best weights and the first ones."""
    table, target = load_diabetes(return_X_y=True, scaled=False)
    raw = table[:, [0, 8]]
    first_predictions = fastnorm.zscore(raw) @ np.random.default_rng(seed).normal(0, 40, 2)
    x = SCALINGS[scaling](raw)
    x = x - fastnorm.mean(x, 0) if intercept == "solved" else np.c_[x, np.ones(len(x))]
    best, first = np.linalg.lstsq(x, np.c_[target, first_predictions], rcond=None)[0].T
    return x, best, first


def descend(scaling: str, intercept: str, seed: int, most_steps: int) -> tuple[float, float]:
    """The fewest steps that any rate needs, and that rate. All rates descend side by side."""
    x, best, first = problem(scaling, intercept, seed)
    hessian = x.T @ x / len(x)
    # Descent diverges from the first factor on, and the best rate may lie very close to it.
    rates = 2 / np.linalg.eigvalsh(hessian)[-1] * (1 - np.geomspace(1e-6, 0.9, 600))
    misses = np.tile(first - best, (len(rates), 1))
    goal = TOLERANCE * misses[0] @ hessian @ misses[0]
    for step in range(most_steps):
        gradients = misses @ hessian
        excess = np.einsum("ij,ij->i", gradients, misses)
        if excess.min() <= goal:
            return step, rates[excess.argmin()]
        misses -= rates[:, None] * gradients
    return np.inf, rates[excess.argmin()]


def draw(axes: Axes, scaling: str, steps: float, rate: float) -> None:
    x, best, first = problem(scaling, "solved", seed=0)
    hessian = x.T @ x / len(x)
    path = [first]
    for _ in range(int(steps)):
        path.append(path[-1] - rate * hessian @ (path[-1] - best))
    reach = 1.25 * np.abs(path - best).max(0)
    reach = reach if scaling == "raw" else reach.max()  # to scale, the raw valley is a thin line
    grid = np.stack(np.meshgrid(*np.linspace(-reach * np.ones(2), reach, 200).T), axis=-1)
    distance = np.sqrt(np.einsum("...i,ij,...j", grid, hessian, grid))
    axes.contour(*np.moveaxis(grid + best, -1, 0), distance, 12, colors="0.75", linewidths=0.8)
    axes.plot(*np.transpose(path), ".-", linewidth=0.4 if steps > 50 else 1.5, markersize=3)
    if steps > 50:
        inset = axes.inset_axes((0.06, 0.6, 0.45, 0.28), title="the first 12", xticks=[], yticks=[])
        inset.plot(*np.transpose(path[:13]), ".-")
    axes.plot(*first, "ko", *best, "r*")
    axes.set(title=f"{scaling}: {steps} steps", xlabel="weight of age", box_aspect=1)


def main() -> None:
    arguments = parse_arguments(__doc__)
    seeds, most_steps = (range(1), 5000) if arguments.quick else (range(9), 500_000)
    found = run_all(descend, list(product(SCALINGS, INTERCEPTS, seeds, [most_steps])))

    print(f"Steps to {TOLERANCE:g} of the first excess loss: median (range) of {len(seeds)} starts")
    for intercept, scaling in product(INTERCEPTS, SCALINGS):
        steps = [found[scaling, intercept, seed, most_steps][0] for seed in seeds]
        counts = f"{np.median(steps):.0f} ({min(steps)} to {max(steps)})"
        print(f"intercept {intercept:8} {scaling:8} {counts}")

    figure = Figure((11, 3.9), layout="constrained")
    for axes, scaling in zip(figure.subplots(1, 3), SCALINGS, strict=True):
        draw(axes, scaling, *found[scaling, "solved", 0, most_steps])
    figure.axes[0].set_ylabel("weight of log triglycerides")
    save(figure, arguments.out / "descent_paths.png")


if __name__ == "__main__":
    main()
