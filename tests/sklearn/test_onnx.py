"""Exported pipelines run in ONNX Runtime, and predict as the originals do."""

import numpy as np
import onnxruntime
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fastnorm.sklearn as ours

ours.register_onnx_converters()
WINE = load_wine(as_frame=True)
TRANSFORMERS = [
    ours.StandardScaler(),
    ours.StandardScaler(with_mean=False, with_std=False),
    ours.MinMaxScaler((-1, 2), clip=True),
    ours.MaxAbsScaler(clip=True),
    ours.RobustScaler(with_centering=False),
    ours.LogScaler(),
    ours.LogisticScaler(),
    ours.ArctanScaler(30),
    *(ours.Normalizer(norm) for norm in ("l1", "l2", "max")),
]
LINEAR = [
    ours.StandardScaler(),
    ours.StandardScaler(with_mean=False),
    ours.StandardScaler(with_std=False),
    ours.RobustScaler(),
    ours.RobustScaler(unit_variance=True),
    ours.MinMaxScaler(),
    ours.MinMaxScaler((-0.1, 0.7)),
    ours.MinMaxScaler((0.3, 1.1), clip=True),
    ours.MaxAbsScaler(),
]
NORMALIZERS = TRANSFORMERS[-3:]


def run(model, inputs):
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)[0]


def exported(estimator, new):
    return run(skl2onnx.to_onnx(estimator, new), {"X": new})


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("opset", [11, 12, 13, 15, 17, 18, 19, None])
def test_each_transformer(transformer, dtype, opset):
    x = WINE.data.to_numpy(dtype)
    new = np.vstack([x[1::2] * 1.5, -x[:3], x[:1] * 0])
    model = skl2onnx.to_onnx(transformer.fit(x[::2]), x, target_opset=opset)
    got = run(model, {"X": new})
    assert got.dtype == dtype
    assert_allclose(got, transformer.transform(new), *[8 * np.finfo(dtype).eps] * 2)


@pytest.mark.parametrize(
    "transformer",
    [
        ours.QuantileTransformer(n_quantiles=37),
        ours.QuantileTransformer(n_quantiles=2),
        ours.PowerTransformer(),
        ours.PowerTransformer(standardize=False),
        ours.PowerTransformer("box-cox"),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("opset", [11, 15, None])
def test_nonlinear_transformers(transformer, dtype, opset):
    x = WINE.data.to_numpy(dtype, copy=True)
    x[:, 0] = x[:, 0].round()
    if getattr(transformer, "method", "") == "box-cox":
        new = np.vstack([x, x * 1.5])
    else:
        x[:, 1:4] = x[:, 1:4] * [-1, 1, 0] - [0, 2.3, 0]
        new = np.vstack([x, x * 1.5, -x[:3], x[:1] * 0])
    new[3, 5] = np.nan
    model = skl2onnx.to_onnx(transformer.fit(x[::2]), x, target_opset=opset)
    got = run(model, {"X": new})
    assert got.dtype == dtype
    assert_allclose(got, transformer.transform(new), *[max(np.finfo(dtype).eps, 1e-13)] * 2)


def test_a_normal_quantile_transformer_is_refused_with_its_reason():
    x = WINE.data.to_numpy()
    transformer = ours.QuantileTransformer(n_quantiles=9, output_distribution="normal").fit(x)
    with pytest.raises(NotImplementedError, match="no inverse of the normal"):
        skl2onnx.to_onnx(transformer, x)


def test_a_pipeline_over_the_columns_of_a_frame():
    frame = WINE.data.astype(np.float32).set_axis([f"c{i}" for i in range(13)], axis=1)
    columns = make_column_transformer(
        (ours.RobustScaler(), list(frame)[:5]), (ours.MinMaxScaler(), list(frame)[5:])
    )
    pipeline = make_pipeline(columns, ours.StandardScaler(), LogisticRegression())
    model = skl2onnx.to_onnx(pipeline.fit(frame[::2], WINE.target[::2]), frame)
    got = run(model, {name: frame[[name]].to_numpy() for name in frame})
    assert_array_equal(got, pipeline.predict(frame))


def whole_numbers(rows, columns):
    """Even ones to train on, and any to predict, so that many fall on a tree's thresholds."""
    rng = np.random.default_rng(0)
    train = 2 * rng.integers(0, 3 + np.arange(columns) % 9, (rows, columns))
    new = rng.integers(0, 6 + 2 * (np.arange(columns) % 9), (4 * rows, columns))
    return np.float32(train), rng.integers(0, 3, rows), np.float32(new)


@pytest.mark.parametrize("transformer", LINEAR + NORMALIZERS, ids=str)
def test_a_tree_predicts_the_same(transformer):
    train, labels, new = whole_numbers(500, 6)
    pipeline = make_pipeline(transformer, DecisionTreeClassifier(random_state=0)).fit(train, labels)
    assert_array_equal(exported(pipeline, new), pipeline.predict(new))


@pytest.mark.parametrize(
    "transformer",
    [ours.StandardScaler(with_mean=False), ours.RobustScaler(with_centering=False), *NORMALIZERS],
    ids=str,
)
def test_after_a_sparse_fit_the_bits_are_those_of_sparse_data(transformer):
    train, _, new = whole_numbers(500, 6)
    transformer.fit(sparse.csr_array(train))
    expected = transformer.transform(sparse.csr_array(new)).toarray()
    assert_array_equal(exported(transformer, new), expected)


@pytest.mark.parametrize("transformer", LINEAR, ids=str)
@pytest.mark.parametrize("fitted_type", [np.float32, np.float64])
@pytest.mark.parametrize("extreme", [False, True])
def test_linear_scalers_give_the_same_bits(transformer, fitted_type, extreme):
    sizes = [1, 1e-3, 1e5, 1e-12, 1e20, *[1e-41, 1e-36, 1e28, 1e33] * extreme]
    offsets = np.array([0, 3, -1e4])[:, None]
    x = ((np.random.default_rng(0).normal(size=(900, 3, len(sizes))) + offsets) * sizes).reshape(
        900, -1
    )
    x[:300, 1], x[::7, 2] = 0.1, np.nan
    new = np.float32(x)
    got = exported(transformer.fit(x[:300].astype(fitted_type)), new)
    assert_array_equal(got, transformer.transform(new))
    assert_array_equal(got, transformer.transform(np.asfortranarray(new)))
    assert_array_equal(got[-1:], transformer.transform(new[-1:]))


def test_a_tiny_shift_breaks_ties():
    """Products of small whole numbers often lie midway between two float32."""
    scaler, new = ours.RobustScaler(), np.float32(np.arange(-20, 21)[:, None] * np.ones(50))
    scaler.fit(new).center_ = np.tile([1e-20, -1e-20], 25)
    scaler.scale_ = np.linspace(1, 2, 50)
    assert_array_equal(exported(scaler, new), scaler.transform(new))


@pytest.mark.parametrize("clip", [False, True])
def test_a_line_that_was_set_by_hand(clip):
    train, _, new = whole_numbers(200, 6)
    scaler = ours.MinMaxScaler(clip=clip).fit(train)
    scaler.scale_, scaler.min_ = scaler.scale_ * 1.1, scaler.min_ - 0.3
    assert_array_equal(exported(scaler, new), scaler.transform(new))


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=str)
@pytest.mark.parametrize("columns", [1, 3, 31, 32, 200])
def test_normalizers_give_the_same_bits_where_the_sums_are_exact(normalizer, columns):
    _, _, new = whole_numbers(50, columns)
    model = skl2onnx.to_onnx(clone(normalizer), initial_types=[("X", FloatTensorType(new.shape))])
    assert_array_equal(run(model, {"X": new}), clone(normalizer).transform(new))


@pytest.mark.parametrize(
    ("norm", "expected"), [("l1", [3 / 7, -4 / 7]), ("l2", [0.6, -0.8]), ("max", [0.75, -1])]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_of_extreme_size(norm, expected, dtype):
    info = np.finfo(dtype)
    sizes = [info.smallest_subnormal, info.tiny, info.tiny**0.6, info.max**0.6, info.max / 4.1]
    x = np.outer(np.array(sizes, dtype), np.array([3, -4], dtype))
    assert_allclose(exported(ours.Normalizer(norm).fit(x), x), [expected] * 5, 4 * info.eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_curves_keep_the_digits_of_small_results(dtype):
    info = np.finfo(dtype)
    x = np.array([info.tiny * 99, 1e-16, -3e-16, 1e-9, 0.3, -7, 1e9, info.max, np.nan], dtype)
    x = x[:, None]
    for scaler, new in [
        (ours.LogScaler().fit(x[:3]), x[:-2]),
        (ours.LogScaler().fit([[2]]), x),
        (ours.ArctanScaler(0.5).fit(x), x),
        (ours.LogisticScaler().fit([[-1], [1]]), np.array([[-60], [-20], [0], [900]], dtype)),
    ]:
        assert_allclose(exported(scaler, new), scaler.transform(new), 8 * info.eps)


def test_a_large_constant():
    scaler = ours.MinMaxScaler().fit([[1.7e18]])
    assert_array_equal(exported(scaler, np.array([[1.7e18], [1.8e18]])), [[0], [1e17]])


def test_a_mean_keeps_the_digits_that_float64_lacks():
    x = 2.0**60 + 256 * np.array([[0], [0], [100]])
    assert_allclose(exported(ours.StandardScaler().fit(x), x), [[-(0.5**0.5)]] * 2 + [[2**0.5]])
