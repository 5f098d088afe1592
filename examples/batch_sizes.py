"""A small convolutional network's test error against batch size: batch, group, switchable norm.

Three 3x3 convolutions take the 8x8 digits down to 6x6, 4x4 and 2x2. Each norm and batch size gets
the best of three learning rates, judged on validation data. The running statistics average over
the same number of images at every batch size.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from training import (
    Array,
    Classifier,
    Dense,
    Flatten,
    Patches,
    digits,
    parse_arguments,
    run_all,
    save,
)

from fastnorm import nn

NORMS = ("batch norm", "group norm", "switchable norm")
CHANNELS = (1, 16, 32, 32)
RATES = (0.3, 0.9, 2.7)  # at a batch of 32, and in proportion at the others
PARTS = ("instance", "layer", "batch")


def norm_layer(norm: str, channels: int, batch_size: int) -> Any:
    options = {"layout": "NHWC", "activation": "relu"}
    if norm == "group norm":
        return nn.GroupNorm(4, channels, **options)
    kind = nn.BatchNorm if norm == "batch norm" else nn.SwitchableNorm
    return kind(channels, momentum=0.1 * batch_size / 32, **options)


class Outcome(NamedTuple):
    validation_error: float
    test_error: float
    mix: Array  # switchable norm's shares of PARTS in its means and variances, for each layer


def train(norm: str, batch_size: int, rate: float, seed: int, epochs: int) -> Outcome:
    data, validation, test = digits(seed, (8, 8, 1))
    rng = np.random.default_rng(seed)
    norms = [norm_layer(norm, channels, batch_size) for channels in CHANNELS[1:]]
    layers = []
    for inputs, outputs, layer in zip(CHANNELS, CHANNELS[1:], norms, strict=False):
        layers += [Patches(), Dense(rng, 9 * inputs, outputs, np.sqrt(2)), layer]
    model = Classifier([*layers, Flatten(), Dense(rng, 4 * CHANNELS[-1], 10, 1)])
    model.fit(data, batch_size, rate * batch_size / 32, epochs, seed)
    logits = [[value for key, value in n.params.items() if "logits" in key] for n in norms]
    mix = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    return Outcome(model.error(validation), model.error(test), mix)


def main() -> None:
    arguments = parse_arguments(__doc__)
    sizes, rates, seeds, epochs = (32, 16, 8, 4, 2), RATES, range(4), 6
    if arguments.quick:
        sizes, rates, seeds, epochs = (32, 2), RATES[:1], range(2), 1
    found = run_all(train, list(product(NORMS, sizes, rates, seeds, [epochs])))

    def at_best_rate(norm: str, size: int) -> tuple[float, list[Outcome]]:
        runs = {rate: [found[norm, size, rate, seed, epochs] for seed in seeds] for rate in rates}
        return min(runs.items(), key=lambda item: sum(run.validation_error for run in item[1]))

    figure = Figure((13, 4), layout="constrained")
    by_size, *mixes = figure.subplots(1, 3)
    labels = [str(size) for size in sizes]
    print(f"Test error in %: mean ± standard error of {len(seeds)} seeds (the rate chosen)")
    print(f"{'batch size':16}{''.join(f'{size:>18}' for size in sizes)}")
    for norm in NORMS:
        chosen, runs = zip(*(at_best_rate(norm, size) for size in sizes), strict=True)
        errors = np.array([[run.test_error for run in each] for each in runs])
        means, margins = errors.mean(1), errors.std(1, ddof=1) / np.sqrt(len(seeds))
        cells = map("{:.1f} ± {:.1f} ({:g})".format, means, margins, chosen)
        print(f"{norm:16}{''.join(f'{cell:>18}' for cell in cells)}")
        by_size.errorbar(labels, means, margins, marker="o", capsize=3, label=norm)
    by_size.set(title="Test error", xlabel="batch size", ylabel="%", ylim=(0, None))
    by_size.legend()

    print(f"\nSwitchable norm's mix in %, over layers and seeds: {', '.join(PARTS)}")
    mix = np.mean([[run.mix for run in at_best_rate(NORMS[2], s)[1]] for s in sizes], axis=(1, 2))
    for axes, name, shares in zip(mixes, ("means", "variances"), mix.swapaxes(0, 1), strict=True):
        cells = ("{:.0f}, {:.0f}, {:.0f}".format(*100 * each) for each in shares)
        print(f"{name:16}{''.join(f'{cell:>18}' for cell in cells)}")
        for part, share, color in zip(PARTS, shares.T, ("C3", "C4", "C0"), strict=True):
            axes.plot(labels, 100 * share, "o-", color=color, label=part)
        axes.set(title=f"Switchable norm's mix of {name}", xlabel="batch size", ylim=(0, 100))
        axes.legend()
    save(figure, arguments.out / "batch_sizes.png")


if __name__ == "__main__":
    main()
