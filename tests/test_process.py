"""fastnorm as a guest in someone else's process."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from operations import assert_same_bits
from processes import run_python, run_script
from samples import noise
from threadpoolctl import threadpool_limits

import fastnorm

needs_openmp = pytest.mark.skipif(not fastnorm.info()["openmp"], reason="built without OpenMP")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_a_forked_child_works():
    script = """
        import signal
        fastnorm.set_num_threads(2)
        x = np.random.default_rng(0).standard_normal((1000, 500))
        y = fastnorm.layer_norm(x)
        if os.fork() == 0:
            signal.alarm(20)
            fastnorm.set_num_threads(4)
            same = np.array_equal(fastnorm.layer_norm(x), y)
            os._exit(0 if same and fastnorm.get_num_threads() == 1 else 1)
        print(os.wait()[1], np.array_equal(fastnorm.layer_norm(x), y))
    """
    assert run_script(script) == "0 True"


def test_a_warning_comes_after_the_work():
    x, mean, var = noise((8, 3, 5)), np.zeros(3), np.ones(3)
    x[2, 1, 4] = np.nan
    expected = fastnorm.batch_norm(x, training=True)
    with pytest.raises(RuntimeWarning, match="running"):  # the tests make warnings errors
        fastnorm.batch_norm(x, mean, var, training=True, out=x)
    assert_same_bits(x, expected)
    assert list(mean != 0) == [True, False, True]


@needs_openmp
def test_setting_the_thread_count():
    default = fastnorm.get_num_threads()
    fastnorm.set_num_threads(5)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(fastnorm.get_num_threads).result() == fastnorm.info()["threads"] == 5
    fastnorm.set_num_threads(None)
    assert fastnorm.get_num_threads() == default


@needs_linux
def test_the_default_thread_count_honours_limits():
    assert 1 <= fastnorm.get_num_threads() <= len(os.sched_getaffinity(0))
    with threadpool_limits(1):
        assert fastnorm.get_num_threads() == 1
    report = "print(fastnorm.get_num_threads())"
    assert run_script(report, OMP_NUM_THREADS="1") == "1"
    assert run_script(f"os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); {report}") == "1"


@needs_openmp
def test_threadpoolctl_limits_the_thread_that_calls_it():
    default = fastnorm.get_num_threads()
    with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        assert pool.submit(fastnorm.get_num_threads).result() == default


@needs_linux
@needs_openmp
def test_one_token_starts_no_team_and_one_huge_slice_uses_it():
    script = """
        before = len(os.listdir("/proc/self/task"))
        fastnorm.set_num_threads(3)
        for length in (768, 10**6):
            fastnorm.layer_norm(np.ones((1, length)))
            print(len(os.listdir("/proc/self/task")) - before, end=" ")
    """
    assert run_script(script) == "0 2"


def test_the_floating_point_mode_is_left_alone():
    script = """
        fastnorm.layer_norm(np.ones((500, 500), np.float32))
        print(np.float32(1e-38) / np.float32(100) > 0, np.float32(1) + np.float32(1e-8) == 1)
    """
    assert run_script(script) == "True True"


def test_adapters_are_not_loaded():
    script = (
        "import sys; print(sorted({'torch', 'sklearn', 'dask', 'ml_dtypes'} & set(sys.modules)))"
    )
    assert run_script(script) == "[]"


def test_an_unbuilt_checkout_says_so(tmp_path):
    (tmp_path / "fastnorm").mkdir()
    shutil.copy(Path(fastnorm.__file__), tmp_path / "fastnorm")
    done = run_python("-S", "-c", "import fastnorm", check=False, cwd=tmp_path)
    assert "not built and hides any installed copy" in done.stderr
