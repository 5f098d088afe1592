"""Accelerated layers beside PyTorch's own, each call after a matrix product that cools the caches.

python -m asv_benchmarks.torch_layers
"""

import copy
import statistics
import time

import torch
from torch import Tensor, nn

from fastnorm.torch import accelerate

ROWS = [(1, 768), (16, 768), (128, 768), (2048, 768)]
IMAGES = [(1, 64, 4, 4), (1, 64, 16, 16), (2, 256, 14, 14), (8, 64, 56, 56)]
LAYERS = {
    "LayerNorm": (nn.LayerNorm, ROWS),
    "RMSNorm": (nn.RMSNorm, ROWS),
    "BatchNorm2d": (nn.BatchNorm2d, IMAGES),
    "GroupNorm": (lambda channels: nn.GroupNorm(32, channels), IMAGES),
    "InstanceNorm2d": (lambda channels: nn.InstanceNorm2d(channels, affine=True), IMAGES),
    "LocalResponseNorm": (lambda channels: nn.LocalResponseNorm(5), IMAGES),
}
TOKEN, MATRIX = torch.randn(4, 768), torch.randn(3072, 768)


def seconds(layer: nn.Module, source: Tensor) -> float:
    """Of a forward call, and in training of the backward one too."""
    nn.functional.linear(TOKEN, MATRIX)
    x = source.clone().requires_grad_(layer.training)
    started = time.perf_counter()
    y = layer(x)
    taken = time.perf_counter() - started
    if layer.training:
        inputs = [x, *layer.parameters()]
        nn.functional.linear(TOKEN, MATRIX)
        dy = source.clone()
        started = time.perf_counter()
        torch.autograd.grad(y, inputs, dy)
        taken += time.perf_counter() - started
    return taken


def compare(layer: nn.Module, shape: tuple[int, ...]) -> str:
    layers, x = (layer, accelerate(copy.deepcopy(layer))), torch.randn(shape)
    times: tuple[list[float], ...] = [], []
    with torch.set_grad_enabled(layer.training):
        for turn in range(200 if x.numel() < 200_000 else 40):
            for i in (0, 1) if turn % 2 else (1, 0):
                times[i].append(seconds(layers[i], x))
    theirs, ours = (1e6 * statistics.median(each) for each in times)
    return f"{ours / theirs:.2f} of {theirs:.0f} µs"


def main() -> None:
    print("| layer | shape | inference | training, both passes |\n| --- | --- | --- | --- |")
    for name, (make, shapes) in LAYERS.items():
        for shape in shapes:
            ratios = (compare(make(shape[1]).train(mode), shape) for mode in (False, True))
            print(f"| `{name}` | {', '.join(map(str, shape))} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
