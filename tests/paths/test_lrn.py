"""Local response norm, forward and backward."""

import numpy as np
import pytest
import reference
from cases import check_lrn
from reference import FLOATS
from samples import data, noise, to_layout

import fastnorm

pytestmark = [pytest.mark.kernels, pytest.mark.parametrize("layout", ["NCHW", "NHWC"])]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("beta", [0.75, 0.5, 1, 0.3, 1.9, 3.1, 0, -0.4])
def test_powers(layout, dtype, beta):
    check_lrn(data("noise", (2, 21, 5, 7), dtype) * dtype(3), layout, 2, 2, beta=beta)


@pytest.mark.parametrize("window", [(0, 0), (1, 0), (0, 3), (4, 3), (4, 4), (40, 33), (7, 10**9)])
@pytest.mark.parametrize("shape", [(3, 1, 5), (3, 3, 40), (2, 150, 19), (70, 9)])
def test_windows(layout, window, shape):
    check_lrn(noise(shape), layout, *window, alpha=sum(window) + 1)


@pytest.mark.parametrize("kind", ["outlier", "sparse", "huge", "tiny", "offset"])
@pytest.mark.parametrize("k", [2, 1e-30, 0])
def test_ranges(layout, kind, k):
    check_lrn(data(kind, (2, 11, 37), np.float32), layout, 2, 1, beta=0.5, k=k)


@pytest.mark.parametrize("beta", [0.5, 0.75, 1, 0.6])
def test_every_size_of_base(layout, beta):
    check_lrn(
        np.geomspace(1e-3, 6e4, 6000, dtype=np.float32).reshape(60, 2, 50),
        layout,
        0,
        0,
        1,
        beta,
        1e-6,
    )


@pytest.mark.parametrize("beta", [0.75, 1, 2, 2.9, -0.5])
@pytest.mark.parametrize("k", [1.5, 1e-290])
@pytest.mark.parametrize("window", [(0, 0), (2, 1), (9, 8)])
def test_powers_and_terms_beyond_float64(layout, beta, k, window):
    scales = 10.0 ** np.linspace(-45 if beta > 1 else -140, 150, 59)
    x = noise((2, 19, 59), float) * scales * 10 ** noise((2, 19, 1), float, seed=2).clip(-2, 2)
    check_lrn(x, layout, *window, beta=beta, k=k)


def test_many_tiles(layout):
    check_lrn(noise((2, 5, 50, 61)), layout, 2, 2)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize(("size", "beta"), [(4, 0.75), (21, 0.6), (3, 1), (3, 0.5)])
def test_only_windows_that_hold_it_are_spoiled(layout, dtype, poison, size, beta):
    x = noise((2, 40, 9), dtype)
    clean = fastnorm.local_response_norm(to_layout(x, layout), size, beta=beta, layout=layout)
    x[1, 30, 4] = poison
    y = fastnorm.local_response_norm(to_layout(x, layout), size, beta=beta, layout=layout)
    spoiled = to_layout(
        reference.window_sums(~np.isfinite(x.astype(float)), size // 2, (size - 1) // 2) > 0, layout
    )
    np.testing.assert_array_equal(np.isnan(y.astype(float)), spoiled)
    assert np.array_equal(y[~spoiled], clean[~spoiled])


def test_alexnet_does_not_divide_alpha(layout):
    x, dy = noise((2, 9, 4, 9)) * 30, noise((2, 9, 4, 9), seed=1)
    same = {"size": 5, "alpha": 5e-4, "k": 2, "layout": layout}
    np.testing.assert_allclose(
        fastnorm.alexnet_lrn(x, layout=layout), fastnorm.local_response_norm(x, **same), 1e-6
    )
    np.testing.assert_allclose(
        fastnorm.alexnet_lrn_backward(dy, x, layout=layout),
        fastnorm.local_response_norm_backward(dy, x, **same),
        atol=1e-6,
    )


def test_an_absurd_window_on_many_channels(layout):
    x = np.ones((1, 300_000), np.float32)
    y = fastnorm.alexnet_lrn(x, 10**30, 0.5, 1, 1, layout=layout)
    np.testing.assert_allclose(y, 1 / 300_000.5, 2e-7)
