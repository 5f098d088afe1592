"""Bad input gets an error that names the cause, with nothing written."""

import dask.array
import numpy as np
import pytest
import scipy.sparse
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import as_strided
from operations import DIFFERENTIABLE, NAMES, backward, forward
from samples import noise, read_only

import fastnorm

X = noise((2, 4, 3, 5))

BAD_ARGUMENTS = [
    ("layer", {"eps": -1}, ValueError, "eps .* got -1"),
    ("rms", {"eps": np.nan}, ValueError, "eps"),
    ("group", {"eps": "small"}, TypeError, "eps .* 'small'"),
    ("layer", {"axis": 4}, AxisError, "axis 4"),
    ("layer", {"axis": -(10**30)}, AxisError, "axis"),
    ("layer", {"axis": ()}, ValueError, "axis"),
    ("layer", {"axis": (3, -1)}, ValueError, "twice"),
    ("layer", {"axis": [1, 2]}, TypeError, "a tuple"),
    ("layer", {"axis": 1.0}, TypeError, "axis"),
    ("layer", {"weight": np.ones(4)}, ValueError, r"weight must have shape \(5,\).* got \(4,\)"),
    ("layer", {"bias": np.ones((2, 2, 1, 5))}, ValueError, "bias"),
    ("layer", {"weight": np.ones(5, complex)}, TypeError, "weight .* complex"),
    ("layer", {"activation": "tanh"}, ValueError, "activation .*'relu'.* got 'tanh'"),
    ("batch", {"layout": "CHWN"}, ValueError, "layout .* got 'CHWN'"),
    ("batch", {"weight": np.ones((1, 4, 1, 1))}, ValueError, r"weight must have shape \(4,\)"),
    ("batch", {"momentum": 1.5}, ValueError, "momentum"),
    ("batch", {"momentum": None}, TypeError, "momentum"),
    ("batch", {"running_ddof": 30}, ValueError, "running_ddof"),
    ("batch", {"running_mean": np.zeros(4)}, ValueError, "together"),
    ("infer", {"running_var": None}, ValueError, "running_var"),
    ("infer", {"running_var": np.ones(3)}, ValueError, r"running_var must have shape \(4,\)"),
    ("group", {"num_groups": 3}, ValueError, "num_groups .* 4 channels, got 3"),
    ("group", {"num_groups": 0}, ValueError, "num_groups"),
    ("group", {"num_groups": 10**30}, ValueError, "num_groups"),
    ("group", {"num_groups": 2.0}, TypeError, "num_groups"),
    ("switchable", {"mean_logits": np.ones(4)}, ValueError, "mean_logits"),
    ("switchable", {"var_logits": np.ones(2)}, ValueError, "var_logits"),
    ("switchable", {"var_logits": None}, TypeError, "var_logits"),
    ("switchable", {"ddof": 15}, ValueError, "ddof"),
    ("switchable", {"training": False}, ValueError, "running_mean"),
    ("lrn", {"size": 0}, ValueError, "size"),
    ("lrn", {"size": (1, -1)}, ValueError, "size"),
    ("lrn", {"size": 2.5}, TypeError, "size"),
    ("lrn", {"alpha": -2}, ValueError, "alpha .* got -2"),
    ("lrn", {"beta": np.inf}, ValueError, "beta"),
    ("lrn", {"k": -1}, ValueError, "k must"),
    ("alexnet", {"depth_radius": -1}, ValueError, "depth_radius"),
    ("alexnet", {"bias": -1}, ValueError, "bias"),
    ("weight", {"g": np.ones(3)}, ValueError, r"g must have shape \(2,\) or \(2, 1, 1, 1\)"),
    ("weight", {"channel_axis": 4}, AxisError, "channel_axis"),
    ("l1", {"p": 3}, ValueError, "p must be 1 or 2"),
    ("zscore", {"nan_policy": "ignore"}, ValueError, "nan_policy"),
    ("zscore", {"dtype": np.int32}, TypeError, "dtype"),
    ("zscore", {"dtype": np.float64}, TypeError, "out"),
    ("zscore", {"ddof": np.nan}, ValueError, "ddof"),
    ("zscore", {"moments": 3}, TypeError, "moments"),
    ("zscore", {"moments": fastnorm.Moments()}, ValueError, "moments"),
    ("zscore", {"moments": fastnorm.Moments().update(np.ones((2, 4)))}, ValueError, "moments"),
    ("minmax_scale", {"feature_range": (1, 1)}, ValueError, "feature_range"),
    ("minmax_scale", {"feature_range": 1}, TypeError, "feature_range"),
    ("arctan_scale", {"scale": 0}, ValueError, "scale"),
]


@pytest.mark.parametrize(("name", "changes", "error", "message"), BAD_ARGUMENTS)
def test_bad_argument(name, changes, error, message):
    out = np.full_like(X, 7)
    with pytest.raises(error, match=message):
        forward(name, X, out=out, **changes)
    if name in DIFFERENTIABLE:
        with pytest.raises(error, match=message):
            backward(name, X, X, out=out, **changes)
    assert (out == 7).all()


@pytest.mark.parametrize("name", NAMES)
def test_refused_input(name):
    for dtype in (complex, object, str, "datetime64[s]", np.longdouble):
        with pytest.raises(TypeError, match="must hold floats"):
            forward(name, np.zeros(X.shape, dtype))
    for given, remedy in (
        (scipy.sparse.csr_array(X[0, 0]), "Normalizer" if name in ("l1", "l2") else "toarray"),
        (dask.array.from_array(X), "fastnorm.dask"),
    ):
        with pytest.raises(TypeError, match=remedy):
            forward(name, given)


@pytest.mark.parametrize("name", NAMES)
def test_bad_out(name):
    memory = np.zeros(500, np.float32)
    for out, error, message in (
        (X.tolist(), TypeError, "NumPy array"),
        (X.astype(int), TypeError, "float type"),
        (np.ma.masked_array(X), TypeError, "masked"),
        (X[1:], ValueError, "shape"),
        (read_only(X), ValueError, "writable"),
        (as_strided(memory, X.shape, (0, 60, 20, 4)), ValueError, "overlap itself"),
        (as_strided(memory, X.shape, (800, 40, 20, 4)), ValueError, "overlap itself"),
    ):
        with pytest.raises(error, match=f"out .*{message}"):
            forward(name, X, out=out)


def test_out_of_another_type():
    with pytest.raises(TypeError, match="out must have the result's type float32, got float64"):
        fastnorm.layer_norm(X, dtype=np.float32, out=np.empty(X.shape))
    with pytest.raises(TypeError, match="out must have the result's type float32, got float64"):
        fastnorm.layer_norm_backward(X, X, out=np.empty(X.shape))


def test_outputs_may_not_overlap():
    out, running = np.zeros_like(X), np.ones(4, np.float32)
    with pytest.raises(ValueError, match="overlap another output"):
        fastnorm.add_layer_norm(X, X, out=(out, out))
    with pytest.raises(ValueError, match="running_var must not overlap"):
        fastnorm.batch_norm(X, running, running, training=True)
    with pytest.raises(ValueError, match="running_mean must not overlap"):
        fastnorm.batch_norm(X, out.ravel()[:4], running, training=True, out=out)
    with pytest.raises(TypeError, match="pair"):
        fastnorm.add_layer_norm(X, X, out=out)
    assert not out.any()


@pytest.mark.parametrize("name", ["batch", "switchable"])
def test_running_statistics_survive_errors(name):
    mean = np.zeros(4)
    for var, changes in (
        (read_only(np.ones(4)), {}),
        (np.ones(4, int), {}),
        ([1.0] * 4, {}),
        (np.ones(5), {}),
        (np.ones(4), {"bias": np.ones(3)}),
        (np.ones(4), {"out": np.empty(3)}),
    ):
        with pytest.raises((TypeError, ValueError), match=r"running_var|bias|out"):
            forward(name, X, running_mean=mean, running_var=var, **changes)
        assert not mean.any()
        assert np.all(np.equal(var, 1))


def test_too_few_axes_or_values():
    with pytest.raises(ValueError, match="at least 3 axes"):
        fastnorm.instance_norm(X[0, 0])
    with pytest.raises(ValueError, match="at least 2 axes"):
        fastnorm.local_response_norm([1.0], 3)
    with pytest.raises(ValueError, match="at least 2 values"):
        fastnorm.batch_norm([[1.0, 2.0]], training=True)
    with pytest.raises(AxisError):
        fastnorm.layer_norm(1.0)


def test_bad_gradient_inputs():
    _, stats = fastnorm.instance_norm(X, return_stats=True)
    with pytest.raises(ValueError, match="dy must have shape"):
        fastnorm.layer_norm_backward(X[0], X)
    with pytest.raises(ValueError, match=r"stats\.mean must have shape"):
        fastnorm.layer_norm_backward(X, X, stats=stats)
    with pytest.raises(ValueError, match="same norm"):
        backward("switchable", X, X, stats=stats)
    with pytest.raises(ValueError, match="same norm"):
        fastnorm.rms_norm_backward(X, X, stats=fastnorm.layer_norm(X, return_stats=True)[1])
    with pytest.raises(TypeError, match="stats"):
        fastnorm.layer_norm_backward(X, X, stats=(stats.mean, stats.rstd))


@pytest.mark.parametrize("n", [0, -1, 10**6, 1.5])
def test_bad_thread_count(n):
    with pytest.raises((ValueError, TypeError), match="n must"):
        fastnorm.set_num_threads(n)


def test_layout_in_any_letter_case():
    expected = fastnorm.instance_norm(X, layout="NHWC")
    np.testing.assert_array_equal(fastnorm.instance_norm(X, layout="nhWc"), expected)
