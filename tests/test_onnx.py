"""Exported pipelines run in ONNX Runtime, and predict as the originals do."""

import numpy as np
import onnxruntime
import pytest
import skl2onnx
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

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


def run(model, inputs):
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, inputs)[0]


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=str)
@pytest.mark.parametrize(("dtype", "opset"), [(np.float32, 15), (np.float64, None)])
def test_each_transformer(transformer, dtype, opset):
    x = WINE.data.to_numpy(dtype)
    new = np.vstack([x[1::2] * 1.5, -x[:3], x[:1] * 0])
    model = skl2onnx.to_onnx(transformer.fit(x[::2]), x, target_opset=opset)
    got = run(model, {"X": new})
    assert got.dtype == dtype
    assert_allclose(got, transformer.transform(new), 1e-6, 1e-6)


def test_a_pipeline_over_the_columns_of_a_frame():
    frame = WINE.data.astype(np.float32).set_axis([f"c{i}" for i in range(13)], axis=1)
    columns = make_column_transformer(
        (ours.RobustScaler(), list(frame)[:5]), (ours.MinMaxScaler(), list(frame)[5:])
    )
    pipeline = make_pipeline(columns, ours.StandardScaler(), LogisticRegression())
    model = skl2onnx.to_onnx(pipeline.fit(frame[::2], WINE.target[::2]), frame)
    got = run(model, {name: frame[[name]].to_numpy() for name in frame})
    assert_array_equal(got, pipeline.predict(frame))
