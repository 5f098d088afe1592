"""The tiled path: overlapped planes, staging, and plans for many threads."""

from functools import partial

import numpy as np
import pytest
from cases import Case, images
from operations import assert_same_bits
from reference import BF16, FLOATS
from samples import KINDS, data, noise, placed

import fastnorm

pytestmark = pytest.mark.kernels
each_float = pytest.mark.parametrize("dtype", FLOATS)

# Several blocks each, with a smaller last one.
PLANES = [
    Case("instance", (3, 101, 7, 9)),
    Case("instance", (1, 9, 70, 61)),
    Case("group", (2, 21, 33, 35), 7),
    Case("batch", (23, 9, 13, 15)),
]
EACH_WEIGHT = Case("layer", (3, 35, 70), 1, parameter_shape=(3, 35, 70))


def with_hard_channels(case, dtype):
    x = data("noise", case.shape, dtype)
    channels = np.moveaxis(x, 1 if case.layout == "NCHW" else -1, 0)
    for i, kind in enumerate(KINDS):
        channels[i * i % len(channels)] = data(kind, channels.shape[1:], dtype, seed=i)
    channels[-1] = 0
    return x


def everything(case, x, dy, out=None, **choices):
    name, options, _ = case.bind(np.ones(case.shape, np.float32), **choices)
    y = getattr(fastnorm, name)(x, **options, out=out).copy()
    return y, *getattr(fastnorm, f"{name}_backward")(dy, x, **options, out=out)


@pytest.mark.parametrize("case", [*PLANES, EACH_WEIGHT], ids=str)
@each_float
@pytest.mark.parametrize("activation", [None, "silu"])
def test_hard_planes_among_others(case, dtype, activation):
    x = with_hard_channels(case, dtype)
    case.check_forward(x, activation=activation)
    case.check_backward(x, activation=activation)


@each_float
def test_every_tail_of_a_plane(dtype):
    for size in [*range(1, 40), 63, 64, 65, 191, 192, 193, 383, 385, 415, 769]:
        case = Case("group", (2, 700 // size + 2, size), 1)
        x = data("noise", case.shape, dtype)
        case.check_forward(x)
        case.check_backward(x)


@pytest.mark.parametrize(
    "case", [*PLANES, *images("group", (2, 12, 31, 33), 4), EACH_WEIGHT], ids=str
)
@pytest.mark.parametrize("activation", [None, "silu", "gelu"])
def test_in_place_and_at_any_start(case, activation):
    """In place, a backward call cannot keep the slopes in dx."""
    x, dy = with_hard_channels(case, np.float32), noise(case.shape)
    expected = everything(case, x, dy, activation=activation)
    got = everything(case, placed(x, 8), dy, placed(x, 44), activation=activation)
    assert_same_bits(got, expected)
    name, options, _ = case.bind(x, activation=activation)
    assert_same_bits(getattr(fastnorm, f"{name}_backward")(dy, x, **options, out=dy), expected[1:])
    assert_same_bits(getattr(fastnorm, name)(x, **options, out=x), expected[0])


@pytest.mark.parametrize(
    "case",
    [
        *images("batch", (3, 70, 33, 35)),
        *images("group", (2, 6, 150, 151), 3),
        Case("layer", (2, 300, 130), 1),
        Case("layer", (3, 40000), -1),
    ],
    ids=str,
)
@pytest.mark.parametrize("half", [np.float16, BF16])
def test_staged_types_give_the_bits_of_float32(case, half):
    x, dy = (data("noise", case.shape, half, seed) for seed in (0, 1))
    name, options, _ = case.bind(np.float32(x), activation="relu")
    stats = getattr(fastnorm, name)(x, **options, return_stats=True)[1]
    backward = partial(getattr(fastnorm, f"{name}_backward"), **options, stats=stats)
    dx, *others = backward(np.float32(dy), np.float32(x))
    assert_same_bits(backward(dy, np.float32(x)), (dx, *others))
    assert_same_bits(backward(np.float32(dy), x), (dx.astype(half), *others))


@pytest.mark.parametrize(
    "case",
    [
        Case("layer", (530, 2000), -1),
        Case("layer", (4, 70, 3900), 1),
        Case("batch", (1600, 520)),
        Case("batch", (70001, 20)),
        Case("group", (3, 40, 41, 256), 32, "NHWC"),
        Case("group", (3, 256, 40, 41), 32),
    ],
    ids=str,
)
def test_plans_for_many_threads_keep_the_bits(case):
    x, dy = with_hard_channels(case, np.float32), noise(case.shape)
    fastnorm.set_num_threads(1)
    expected = everything(case, x, dy, parameter_type=np.float64)
    for threads in (2, 5, 32):
        fastnorm.set_num_threads(threads)
        assert_same_bits(everything(case, x, dy, parameter_type=np.float64), expected)


# Parameters along kept and reduced axes at once, and short axes that cut up the slices.
ODD = [
    Case("layer", (3, 67, 50, 3), (1, 3)),
    Case("layer", (7, 5, 18, 31), (0, 2), parameter_shape=(7, 5, 18, 1)),
    Case("layer", (12, 9, 2, 37), (0, 1), parameter_shape=(1, 9, 2, 37)),
    Case("rms", (9, 7, 13, 70), (0, 2), parameter_shape=(9, 7, 13, 70)),
    Case("rms", (41, 20, 67), 0, parameter_shape=(41, 1, 67)),
    Case("layer", (2, 41, 701), 1),
    Case("layer", (9, 141, 3), 1),
    Case("layer", (3, 33001), 1),
    Case("layer", (3, 401, 2, 2), 0, parameter_shape=(3, 1, 2, 1)),
]


@pytest.mark.parametrize("case", ODD, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_odd_axes_and_parameters(case, dtype):
    x = with_hard_channels(case, dtype)
    for given in (data("offset", case.shape, dtype), x, np.asfortranarray(x)):
        case.check_forward(given)
        case.check_backward(given)


@pytest.mark.parametrize("case", ODD, ids=str)
def test_stored_and_unstored_terms_of_gradients_have_the_same_bits(case):
    x, dy = noise(case.shape), noise(case.shape, seed=1)
    expected = everything(case, x, dy)
    assert_same_bits(everything(case, x.astype(">f4"), dy), expected)
    assert_same_bits(everything(case, x, dy.astype(">f4")), expected)
