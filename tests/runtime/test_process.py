"""fastnorm as a guest in someone else's process."""

import os
import platform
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


@needs_linux
def test_the_floating_point_mode_is_restored():
    """A call enters the standard mode, so the test starts in another."""
    toward_zero = 0xC00000 if platform.machine() == "aarch64" else 0xC00
    script = f"""
        import ctypes
        x = np.random.default_rng(0).standard_normal((500, 500), np.float32)
        calls = (
            lambda: fastnorm.layer_norm(x),
            lambda: fastnorm.layer_norm(x[0]),
            lambda: fastnorm.layer_norm(x, eps=-1),
        )
        print(np.float32(1) + np.float32(1e-7) == 1, end=" ")
        assert ctypes.CDLL("libm.so.6").fesetround({toward_zero}) == 0
        for call in calls:
            try:
                call()
            except ValueError:
                pass
            print(np.float32(1) + np.float32(1e-7) == 1, end=" ")
    """
    assert run_script(script) == "False True True True"


@needs_linux
@needs_openmp
@pytest.mark.parametrize(("room", "stack", "started"), [(6, "8M", 0), (50, "20M", 2)])
def test_a_call_runs_on_the_threads_that_it_can_get(room, stack, started):
    script = f"""
        import resource
        x = np.random.default_rng(0).standard_normal((512, 768), np.float32)
        fastnorm.set_num_threads(1)
        expected, y = fastnorm.layer_norm(x), np.zeros_like(x)
        before = len(os.listdir("/proc/self/task"))
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + {room} * 2**20, resource.RLIM_INFINITY))
        fastnorm.set_num_threads(6)
        fastnorm.layer_norm(x, out=y)
        print(np.array_equal(y, expected), len(os.listdir("/proc/self/task")) - before)
    """
    assert run_script(script, OMP_STACKSIZE=stack) == f"True {started}"


@needs_linux
@needs_openmp
def test_threads_that_call_at_once_start_no_teams():
    script = """
        import threading
        fastnorm.set_num_threads(2)
        x = np.ones((2000, 2000), np.float32)
        start, counted = threading.Barrier(4), threading.Barrier(5)
        def work():
            start.wait()
            for _ in range(10):
                fastnorm.layer_norm(x, activation="gelu")
            counted.wait()
            counted.wait()
        before = len(os.listdir("/proc/self/task"))
        for _ in range(4):
            threading.Thread(target=work).start()
        counted.wait()
        print(len(os.listdir("/proc/self/task")) - before - 4)
        counted.wait()
    """
    # The first caller cannot know that others will come, and the last may be alone again.
    assert int(run_script(script)) <= 2


@needs_linux
@needs_openmp
def test_a_count_that_was_set_gives_way():
    """Eight threads on one core stall each other, and libgomp ends those that a team leaves out."""
    script = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        x = np.ones((4000, 1000), np.float32)
        before = len(os.listdir("/proc/self/task"))
        fastnorm.set_num_threads(8)
        sizes = []
        while len(sizes) < 2000 and min(sizes, default=8) == 8:
            fastnorm.layer_norm(x)
            sizes.append(len(os.listdir("/proc/self/task")) - before + 1)
        print(sizes[0], sizes[-1] < 8, fastnorm.get_num_threads())
    """
    assert run_script(script) == "8 True 8"


@needs_linux
def test_a_fork_during_an_update_leaves_whole_moments():
    script = """
        import signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        chunk = np.ones((4, 200_000))
        moments, stop = fastnorm.Moments().update(chunk), threading.Event()
        def update():
            while not stop.is_set():
                moments.update(chunk)
        thread = threading.Thread(target=update)
        thread.start()
        for _ in range(10):
            stop.wait(0.003)
            if os.fork() == 0:
                signal.alarm(10)
                count = moments.count
                whole = np.ptp(count) == 0 and (moments.mean == 1).all()
                os._exit(0 if whole and (moments.update(chunk).count == count + 4).all() else 1)
            if status := os.wait()[1]:
                break
        stop.set()
        print(status)
    """
    assert run_script(script) == "0"


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs huge pages"
)
@pytest.mark.parametrize("setting", ["0", "1"])
def test_numpys_setting_for_huge_pages(setting):
    script = """
        y = fastnorm.layer_norm(np.ones((3000, 4000), np.float32))
        middle = y.ctypes.data + y.nbytes // 2
        with open("/proc/self/smaps") as file:
            for first, *rest in map(str.split, file):
                if not first.endswith(":"):
                    low, high = (int(end, 16) for end in first.split("-"))
                elif first == "VmFlags:" and low <= middle < high:
                    print(int("hg" in rest))
    """
    assert run_script(script, NUMPY_MADVISE_HUGEPAGE=setting) == setting


def test_a_users_allocator_is_left_in_place():
    """It is a copy of NumPy's own, under another name, installed through NumPy's C API."""
    script = """
        import ctypes
        from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi
        from numpy._core import _multiarray_umath, multiarray

        pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))
        wrapped = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", pythonapi))
        table = (c_void_p * 306).from_address(pointer_in(_multiarray_umath._ARRAY_API, None))
        set_handler = PYFUNCTYPE(py_object, py_object)(table[304])
        default, kind = PYFUNCTYPE(py_object)(table[305])(), b"mem_handler"
        handler = ctypes.create_string_buffer(ctypes.string_at(pointer_in(default, kind), 168))
        handler[:5] = b"mine\\0"
        x = np.ones((300, 300))
        for allocator in (wrapped(ctypes.addressof(handler), kind, None), default):
            set_handler(allocator)
            print(multiarray.get_handler_name(fastnorm.layer_norm(x)), end=" ")
    """
    assert run_script(script) == "mine fastnorm"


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
