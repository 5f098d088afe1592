"""The benchmarks time what they say that they do."""

import ml_dtypes  # noqa: F401 (gives NumPy the name "bfloat16")
import pytest
from processes import run_python

import fastnorm
from fastnorm._bench.catalogue import TYPICAL, WORKLOADS
from fastnorm._bench.formulas import relative_error

# Other spellings of a timed function.
TWINS = {"alexnet_lrn", "alexnet_lrn_backward", "mean", "var", "std", "nanmean", "nanvar", "nanstd"}
TWINS |= {"percentile", "nanquantile", "nanpercentile"}
NO_KERNELS = {"Moments", "__version__", "get_num_threads", "info", "nn", "set_num_threads"}


def test_every_function_has_a_workload():
    assert {w.function for w in TYPICAL} == set(fastnorm.__all__) - TWINS - NO_KERNELS
    assert not any(w.dtype == "bfloat16" for w in TYPICAL)


@pytest.mark.parametrize("workload", [w.shrunk() for w in WORKLOADS], ids=str)
@pytest.mark.parametrize("reuse_output", [False, True])
def test_a_workload_follows_its_formula(workload, reuse_output):
    inputs = workload.inputs()
    error = relative_error(workload, inputs, workload.call(inputs, reuse_output)())
    assert error < (1e-6 if workload.result_dtype == "float32" else 1e-2)


def test_the_command():
    lines = run_python("-m", "fastnorm", "bench", "instance_norm_b").stdout.splitlines()
    rows = [line.split() for line in lines if line.startswith("instance")]
    assert [row[2] for row in rows] == ["NCHW", "NHWC"]
    assert all(0 < float(row[-1]) < 1e-6 for row in rows)
    assert "no operation" in run_python("-m", "fastnorm", "bench", "fft", check=False).stderr
