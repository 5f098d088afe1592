"""A deep sigmoid network on handwritten digits, with each norm, over a range of learning rates.

Every variant gets the same search over rates and sizes of the first weights, judged on validation
data. Weight norm comes with a data-dependent start, so the plain network is tried with that too.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from training import (
    Array,
    Classifier,
    Dense,
    Samples,
    Sigmoid,
    digits,
    parse_arguments,
    run_all,
    save,
)

from fastnorm import nn

DEPTH, WIDTH, BATCH = 10, 64, 32
VARIANTS = ("no norm", "no norm, data start", "batch norm", "layer norm", "weight norm")
GAINS = (1, 4, 8, 16)  # LeCun's start, Glorot's for sigmoids, and larger ones


class WeightNormDense(Dense):
    def __init__(self, rng: np.random.Generator, inputs: int, outputs: int, gain: float) -> None:
        super().__init__(rng, inputs, outputs, gain)
        self.norm = nn.WeightNorm(self.params.pop("weight"))
        self.params |= self.norm.params
        self.grads = {"bias": self.grads["bias"], **self.norm.grads}

    def weight(self) -> Array:
        return self.norm()

    def add_weight_gradient(self, gradient: Array) -> None:
        self.norm.backward(gradient)


def start_from_data(dense: Dense, x: Array) -> None:
    """Gives the layer's outputs on `x` a mean of 0 and a variance of 1."""
    if isinstance(dense, WeightNormDense):
        dense.params["bias"] = dense.norm.init_from(dense(x))
    else:
        norm = nn.WeightNorm(dense.weight())
        dense.params["bias"] = norm.init_from(dense(x))
        dense.params["weight"] = norm()


def network(variant: str, gain: float, seed: int, x: Array) -> Classifier:
    rng = np.random.default_rng(seed)
    kind = WeightNormDense if variant == "weight norm" else Dense
    norm = {"batch norm": nn.BatchNorm, "layer norm": nn.LayerNorm}.get(variant)
    layers: list[Any] = []
    for _ in range(DEPTH):
        dense = kind(rng, WIDTH, WIDTH, gain)
        if variant in ("weight norm", "no norm, data start"):
            start_from_data(dense, Classifier(layers).logits(x))
        layers.append(dense)
        if norm:
            layers.append(norm(WIDTH))
            layers[-1].params["weight"] *= gain  # the norm cancels the dense layer's gain
        layers.append(Sigmoid())
    return Classifier([*layers, Dense(rng, WIDTH, 10, 1)])


class Outcome(NamedTuple):
    losses: Array
    validation_error: float
    test_error: float


def train(variant: str, gain: float, rate: float, seed: int, epochs: int) -> Outcome:
    data, validation, test = digits(seed, (WIDTH,))
    model = network(variant, gain, seed, data.x[:256])
    losses = model.fit(data, BATCH, rate, epochs, seed)
    return Outcome(losses, model.error(validation), model.error(test))


def first_gradients(variant: str, gain: float, seed: int) -> list[float]:
    """The norm of each hidden layer's weight gradient, before any training."""
    data = digits(seed, (WIDTH,))[0]
    model = network(variant, gain, seed, data.x[:256])
    model.backpropagate(Samples(data.x[-BATCH:], data.labels[-BATCH:]))
    return [np.linalg.norm(layer.dw) for layer in model.layers[:-1] if isinstance(layer, Dense)]


def main() -> None:
    arguments = parse_arguments(__doc__)
    rates, seeds, epochs = (0.01, 0.03, 0.1, 0.3, 1, 3, 10), range(3), 20
    if arguments.quick:
        rates, seeds, epochs = (0.1, 1), range(1), 2
    found = run_all(train, list(product(VARIANTS, GAINS, rates, seeds, [epochs])))

    def mean(field: str, *setting: object) -> Any:
        return np.mean([getattr(found[(*setting, seed, epochs)], field) for seed in seeds], axis=0)

    figure = Figure((13, 4), layout="constrained")
    by_rate, by_epoch, by_layer = figure.subplots(1, 3)
    print(f"Test error in %, the mean of {len(seeds)} seeds, at each variant's best gain")
    print(f"{'rate':20}{''.join(f'{rate:6g}' for rate in rates)}  best (gain, rate)  first/last")
    for variant in VARIANTS:
        gain, rate = min(product(GAINS, rates), key=lambda s: mean("validation_error", variant, *s))
        errors = [mean("test_error", variant, gain, each) for each in rates]
        gradients = np.mean([first_gradients(variant, gain, seed) for seed in seeds], axis=0)
        best = f"{mean('test_error', variant, gain, rate):.1f} ({gain}, {rate:g})"
        row = "".join(f"{error:6.1f}" for error in errors)
        print(f"{variant:20}{row}  {best:17}  {gradients[0] / gradients[-1]:.2g}")
        by_rate.loglog(rates, errors, "o-", label=variant)
        by_epoch.semilogy(range(1, epochs + 1), mean("losses", variant, gain, rate))
        by_layer.semilogy(range(1, DEPTH + 1), gradients, "o-")
    usual = np.mean([first_gradients("no norm", 1, seed) for seed in seeds], axis=0)
    print("first/last: the first layer's gradient over the last hidden layer's, before training.")
    print(f"With no norm and a gain of 1 it is {usual[0] / usual[-1]:.2g}.")

    by_layer.semilogy(range(1, DEPTH + 1), usual, "o:", color="C0", label="no norm, gain 1")
    by_rate.set(title="Test error", xlabel="learning rate", ylabel="%")
    by_rate.yaxis.set_major_formatter("{x:g}")
    by_epoch.set(title="Training loss at the best rate", xlabel="epoch")
    by_epoch.locator_params("x", integer=True)
    by_layer.set(title="Size of the weights' gradient at the start", xlabel="layer")
    figure.legend(loc="outside lower center", ncols=6, frameon=False)
    save(figure, arguments.out / "learning_rates.png")


if __name__ == "__main__":
    main()
