"""Each backward call is the derivative of its forward call."""

import numpy as np
import pytest
from operations import DIFFERENTIABLE, backward, forward
from reference import ACTIVATIONS
from samples import data, from_layout, noise, to_layout

STEP = 2.0**-17


def check(name, x, **changes):
    dy = noise(x.shape, float, seed=1)
    given = DIFFERENTIABLE[name][1](x) | changes
    given = {
        key: value.astype(float) if isinstance(value, np.ndarray) else value
        for key, value in given.items()
    }
    gradients = backward(name, dy, x, **given)
    fields = getattr(gradients, "_fields", ["dx"])
    keys = ["x", *(field.removeprefix("d") for field in fields[1:])]
    for key, gradient in zip(keys, gradients, strict=True):
        if gradient is None:
            continue
        direction = np.round(noise(gradient.shape, float, seed=2) * 8) / 8  # steps stay exact
        losses = []
        for step in (STEP, -STEP):
            moved = given | {"x": x}
            moved[key] = moved[key] + step * direction
            losses.append((forward(name, **moved) * dy).sum())
        expected = (losses[0] - losses[1]) / (2 * STEP)
        assert (gradient * direction).sum() == pytest.approx(expected, rel=1e-6, abs=1e-7), key


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("channels_last", [False, True])
def test_every_function(name, channels_last):
    x = data("noise", (3, 6, 4, 5), np.float64)
    check(name, from_layout(to_layout(x, "NHWC"), "NHWC") if channels_last else x)


@pytest.mark.parametrize(
    "name", ["layer", "layer_channels", "batch", "instance", "group", "switchable"]
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_at_a_large_offset(name, activation):
    check(name, 1e9 + data("noise", (3, 6, 4, 5), np.float64), activation=activation)


def test_switchable_norm_without_the_batch():
    two = {"mean_logits": np.array([0.2, -0.3]), "var_logits": np.array([0.5, 0.1])}
    check("switchable", data("noise", (3, 6, 4, 5), np.float64), ddof=1, **two)
