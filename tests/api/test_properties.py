"""Generated shapes, axes, strides, types, overlap and values, for every public function."""

import ml_dtypes
import numpy as np
import pytest
import reference
from cases import Case, check_lrn
from hypothesis import given, settings
from hypothesis import strategies as st
from operations import DIFFERENTIABLE, LOGITS, NAMES, assert_same_bits, backward, forward
from reference import ACTIVATIONS, BF16, FLOATS, allowed_units, units, wide
from samples import DISGUISES, KINDS, data, from_layout, noise, parameters

import fastnorm

pytestmark = pytest.mark.kernels
lengths = st.sampled_from([1, 1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 64, 65, 130, 257])
layouts = st.sampled_from(["NCHW", "NHWC"])


def shapes(least_rank=1):
    return (
        st.lists(lengths, min_size=least_rank, max_size=4)
        .map(tuple)
        .filter(lambda s: np.prod(s) < 20000)
    )


@st.composite
def arrays(draw, shapes, types=FLOATS):
    """In any axis order and disguise, with a few extreme values among the others."""
    shape, dtype = draw(shapes), draw(st.sampled_from(types))
    x = data(draw(st.sampled_from(KINDS)), shape, dtype, draw(st.integers(0, 99)))
    info = ml_dtypes.finfo(np.float32 if dtype == np.float64 else dtype)
    extremes = st.sampled_from(
        [0, float(info.max), -float(info.max), float(info.smallest_subnormal)]
    )
    for place, value in draw(st.lists(st.tuples(st.integers(0, x.size - 1), extremes), max_size=2)):
        x.flat[place] = value
    order = draw(st.permutations(range(x.ndim)))
    disguises = [np.copy, *(f for key, f in DISGUISES.items() if key != "swapped" or dtype != BF16)]
    return draw(st.sampled_from(disguises))(x.transpose(order).copy()).transpose(np.argsort(order))


def axes_of(x):
    return st.lists(st.integers(0, x.ndim - 1), min_size=1, unique=True).map(tuple)


@settings(max_examples=400)
@given(arrays(shapes()), st.data())
def test_norms(x, source):
    names = [
        "layer",
        "rms",
        *["infer", "group", "batch"] * (x.ndim > 1),
        *["instance"] * (x.ndim > 2),
    ]
    name, layout = source.draw(st.sampled_from(names)), source.draw(layouts)
    channels = x.shape[-1 if layout == "NHWC" else min(1, x.ndim - 1)]
    if name in ("layer", "rms"):
        broadcast = st.tuples(*(st.sampled_from([1, n]) for n in x.shape))
        case = Case(
            name,
            x.shape,
            source.draw(axes_of(x)),
            parameter_shape=source.draw(st.none() | broadcast),
        )
    else:
        groups = source.draw(
            st.sampled_from([g for g in range(1, channels + 1) if channels % g == 0])
        )
        case = Case(
            "infer" if name == "batch" and x.size == channels else name, x.shape, groups, layout
        )
    choices = {
        "eps": source.draw(st.sampled_from([0, 1e-5, 1])),
        "activation": source.draw(st.none() | st.sampled_from(ACTIVATIONS)),
        "affine": source.draw(st.booleans()),
        "parameter_type": x.dtype.newbyteorder("="),
    }
    case.check_forward(x, **choices)
    case.check_backward(x, **choices)


@given(
    arrays(shapes()),
    st.sampled_from(["zscore", "minmax_scale", "log_scale", "logistic_scale"]),
    st.data(),
)
def test_scalings(x, name, source):
    axes = source.draw(axes_of(x))
    y = getattr(fastnorm, name)(x, axis=axes)
    assert units(y, *reference.scaled(name, x, axes)) <= allowed_units(x.dtype)
    exact = 2 / reference.PI * np.arctan(wide(x))
    assert units(fastnorm.arctan_scale(x), exact, np.abs(exact)) <= allowed_units(x.dtype)


@given(arrays(shapes()), st.data())
def test_statistics(x, source):
    axes = source.draw(axes_of(x))
    mean, _, var = (
        a.squeeze(axes) if i != 1 else a for i, a in enumerate(reference.moments(x, axes))
    )
    moments = fastnorm.Moments(axes)
    for chunk in np.array_split(x, 2, axes[0]):
        moments.update(chunk)
    both = fastnorm.mean_var(x, axes, dtype=float)
    for got in (
        both[0],
        moments.mean,
        fastnorm.mean(x, axes, float),
        fastnorm.nanmean(x, axes, float),
    ):
        assert units(np.asarray(got), mean, np.abs(mean) + np.sqrt(var)) <= 2
    for got in (
        both[1],
        moments.var(),
        fastnorm.var(x, axes, float),
        fastnorm.nanvar(x, axes, float),
    ):
        assert units(np.asarray(got), var, var) <= 16
    for got in (moments.std(), fastnorm.std(x, axes, float), fastnorm.nanstd(x, axes, float)):
        assert units(np.asarray(got), np.sqrt(var), np.sqrt(var)) <= 8


@given(
    arrays(shapes(2)),
    layouts,
    st.integers(0, 12),
    st.integers(0, 12),
    st.sampled_from([0.75, 0.5, 1, 0.3]),
)
def test_local_response_norm(x, layout, before, after, beta):
    check_lrn(x, layout, before, after, beta=beta)


@given(arrays(shapes()), st.sampled_from([1, 2]), st.data())
def test_unit_vectors(x, p, source):
    axes, dy = source.draw(axes_of(x)), noise(x.shape, x.dtype)
    y, dx, size = reference.unit_vectors(x, dy, axes, p)
    assert units(fastnorm.lp_normalize(x, p, axis=axes), y, np.abs(y)) <= allowed_units(x.dtype)
    got = fastnorm.lp_normalize_backward(dy, x, p, axis=axes)
    assert units(got, dx, size) <= allowed_units(x.dtype, 8, 32)


@given(arrays(shapes()), st.data())
def test_kernels_of_layers(x, source):
    kept = source.draw(st.integers(0, x.ndim - 1))
    axes, dy = tuple(i for i in range(x.ndim) if i != kept), noise(x.shape, x.dtype)
    g = parameters(np.sum(dy, axes, keepdims=True).shape)[0]
    y, dx, size = (a * wide(g) for a in reference.unit_vectors(x, dy, axes, 2))
    assert units(fastnorm.weight_norm(x, g, channel_axis=kept), y, np.abs(y)) <= allowed_units(
        x.dtype
    )
    got = fastnorm.weight_norm_backward(dy, x, g, channel_axis=kept).dv
    assert units(got, dx, np.abs(size)) <= allowed_units(x.dtype, 8, 32)
    flat = g.ravel()
    folded, _ = fastnorm.fold_batch_norm(
        x, None, flat, np.full(g.size, 9), flat, eps=0, channel_axis=kept
    )
    exact = wide(x) * wide(g) / 3
    assert units(folded, exact, np.abs(exact)) <= allowed_units(x.dtype)


@given(arrays(shapes(3)), layouts, st.sampled_from([2, 3]))
def test_switchable_norm(x, layout, sources):
    logits = [values[:sources] for values in LOGITS]
    d, var, _ = reference.switchable(from_layout(x, layout), *logits)
    exact = d * reference.rstd_of(var + 1e-5)
    y = from_layout(fastnorm.switchable_norm(x, *logits, training=True, layout=layout), layout)
    assert units(y, exact, np.maximum(1, np.abs(exact))) <= allowed_units(x.dtype)


@settings(max_examples=300)
@given(st.sampled_from(NAMES), st.sampled_from(FLOATS), lengths, st.data())
def test_any_overlap(name, dtype, width, source):
    shape = (2, 4, width)
    memory = noise(4 * np.prod(shape), dtype)

    def view():
        start, step = (
            source.draw(st.integers(0, memory.size // 4)),
            source.draw(st.sampled_from([1, 1, -1, 2])),
        )
        return memory[start:][::step][: np.prod(shape)].reshape(shape)

    x, dy, out = view(), view(), view()
    if name in DIFFERENTIABLE and source.draw(st.booleans()):
        expected = backward(name, dy.copy(), x.copy())
        assert_same_bits(backward(name, dy, x, out=out), expected)
    else:
        expected = forward(name, x.copy())
        assert_same_bits(forward(name, x, out=out), expected)
