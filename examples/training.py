"""What the experiments share: a command line, the digits, and a small NumPy network.

The layers here follow the protocol of `fastnorm.nn`, so that the two kinds mix in one list.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits
from tqdm.contrib.concurrent import process_map

import fastnorm

Array = NDArray[Any]
Outcome = TypeVar("Outcome")

threadpool_limits(1)  # the runs are small, and each has a process of its own


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path(), metavar="DIR", help="for the picture")
    parser.add_argument("--quick", action="store_true", help="a short run, to see that it works")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    return arguments


def run_all(run: Callable[..., Outcome], settings: Sequence[tuple]) -> dict[tuple, Outcome]:
    """`run(*setting)` for each setting, on all cores, with a progress bar."""
    outcomes = process_map(run, *zip(*settings, strict=True), chunksize=1, leave=False)
    return dict(zip(settings, outcomes, strict=True))


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=90)
    print(f"\nWrote {path}")


class Samples(NamedTuple):
    x: Array
    labels: Array


def digits(seed: int, shape: tuple[int, ...]) -> tuple[Samples, Samples, Samples]:
    """900 training, 300 validation and 597 test images of 8x8, standardized by the first set."""
    pixels, labels = load_digits(return_X_y=True)
    parts = np.split(np.random.default_rng(seed).permutation(len(labels)), [900, 1200])
    moments = fastnorm.Moments(axis=None).update(pixels[parts[0]])
    x = fastnorm.zscore(pixels, axis=None, moments=moments, dtype=np.float32).reshape(-1, *shape)
    train, validation, test = (Samples(x[part], labels[part]) for part in parts)
    return train, validation, test


class Layer:
    def __init__(self, **params: Array) -> None:
        self.params = {key: value.astype(np.float32) for key, value in params.items()}
        self.grads = {key: np.zeros_like(value) for key, value in self.params.items()}

    def eval(self) -> None:
        pass


class Dense(Layer):
    """Acts on the last axis. Its weights start with a deviation of `gain / sqrt(inputs)`."""

    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, gain: float) -> None:
        weight = rng.normal(0, gain / np.sqrt(inputs), (outputs, inputs))
        super().__init__(weight=weight, bias=np.zeros(outputs))

    def weight(self) -> Array:
        return self.params["weight"]

    def add_weight_gradient(self, gradient: Array) -> None:
        self.grads["weight"] += gradient

    def __call__(self, x: Array) -> Array:
        self.x, self.w = x.reshape(-1, x.shape[-1]), self.weight()
        return (self.x @ self.w.T + self.params["bias"]).reshape(*x.shape[:-1], -1)

    def backward(self, dy: Array) -> Array:
        rows = dy.reshape(-1, dy.shape[-1])
        self.dw = rows.T @ self.x
        self.add_weight_gradient(self.dw)
        self.grads["bias"] += rows.sum(0)
        return (rows @ self.w).reshape(*dy.shape[:-1], -1)


class Patches(Layer):
    """Each 3x3 patch of NHWC images as one vector. With a `Dense` after it, it is a convolution."""

    def __call__(self, x: Array) -> Array:
        patches = sliding_window_view(x, (3, 3), axis=(1, 2)).transpose(0, 1, 2, 4, 5, 3)
        return patches.reshape(*patches.shape[:3], -1)

    def backward(self, dy: Array) -> Array:
        batch, height, width, _ = dy.shape
        patches = dy.reshape(batch, height, width, 3, 3, -1)
        dx = np.zeros((batch, height + 2, width + 2, patches.shape[-1]), dy.dtype)
        for row, column in np.ndindex(3, 3):
            dx[:, row : row + height, column : column + width] += patches[:, :, :, row, column]
        return dx


class Flatten(Layer):
    def __call__(self, x: Array) -> Array:
        self.shape = x.shape
        return x.reshape(len(x), -1)

    def backward(self, dy: Array) -> Array:
        return dy.reshape(self.shape)


class Sigmoid(Layer):
    def __call__(self, x: Array) -> Array:
        self.y = 0.5 + 0.5 * np.tanh(0.5 * x)
        return self.y

    def backward(self, dy: Array) -> Array:
        return dy * self.y * (1 - self.y)


class Classifier:
    """Layers in a row, trained on the cross-entropy of their softmax."""

    def __init__(self, layers: list[Any]) -> None:
        self.layers = layers

    def logits(self, x: Array) -> Array:
        for layer in self.layers:
            x = layer(x)
        return x

    def backpropagate(self, batch: Samples) -> float:
        """Adds the batch's gradients into the layers, and returns its loss."""
        logits = self.logits(batch.x)
        logits -= logits.max(1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(1, keepdims=True))
        truth = np.arange(len(logits)), batch.labels
        gradient = np.exp(logits)
        gradient[truth] -= 1
        gradient /= len(logits)
        for layer in reversed(self.layers):
            gradient = layer.backward(gradient)
        return float(-logits[truth].mean())

    def fit(self, data: Samples, batch_size: int, rate: float, epochs: int, seed: int) -> Array:
        """Plain SGD, at a rate that falls linearly to 0. Returns each epoch's mean loss."""
        rng, steps = np.random.default_rng(seed), len(data.x) // batch_size
        losses = []
        for step, batch in enumerate(batches(data, batch_size, epochs, rng)):
            losses.append(self.backpropagate(batch))
            for layer in self.layers:
                for key, gradient in layer.grads.items():
                    layer.params[key] -= rate * (1 - step / (steps * epochs)) * gradient
                    gradient.fill(0)
        return np.reshape(losses, (epochs, steps)).mean(1)

    def error(self, data: Samples) -> float:
        """In per cent. It leaves the layers in eval mode."""
        for layer in self.layers:
            layer.eval()
        return 100 * float(np.mean(self.logits(data.x).argmax(1) != data.labels))


def batches(data: Samples, size: int, epochs: int, rng: np.random.Generator) -> Iterator[Samples]:
    for _ in range(epochs):
        for chosen in rng.permutation(len(data.x))[len(data.x) % size :].reshape(-1, size):
            yield Samples(data.x[chosen], data.labels[chosen])
