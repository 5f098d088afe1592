"""Python's threads, which run at once in a free-threaded build. Needs NumPy and ml_dtypes only."""

import copy
import pickle
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from operations import DIFFERENTIABLE, NAMES, assert_same_bits, backward, forward
from reference import BF16
from samples import noise

import fastnorm


def at_once(work, threads):
    start = threading.Barrier(threads)

    def run(index):
        start.wait()
        return work(index)

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(threads)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off():
    assert not sys._is_gil_enabled()


@pytest.mark.parametrize("shape", [(2, 4, 3, 5), (4, 6, 50, 60)])
@pytest.mark.parametrize("dtype", [np.float32, BF16])
def test_every_operation(shape, dtype):
    x = noise(shape, dtype)

    def everything(_):
        gradients = (backward(name, x, x)[0] for name in DIFFERENTIABLE)
        return *(forward(name, x) for name in NAMES), *gradients

    expected = everything(0)
    for results in at_once(everything, 8):
        assert_same_bits(results, expected)


def test_no_two_results_share_memory():
    def allocate(index):
        x = noise((17 + index % 2, 1000), np.float32, index)
        expected = fastnorm.rms_norm(x).tobytes()
        for _ in range(1000):
            held = [fastnorm.rms_norm(x) for _ in range(3)]
            assert all(y.tobytes() == expected for y in held)

    at_once(allocate, 8)


def test_a_shared_moments_counts_every_chunk():
    moments, chunks = fastnorm.Moments(), noise((4, 40, 300), np.float64)
    at_once(lambda index: [moments.update(chunks[index]) for _ in range(300)], 4)
    assert (moments.count == 4 * 300 * 40).all()
    assert np.allclose(moments.var(), chunks.var((0, 1)), rtol=1e-12, atol=0)


def test_no_reader_sees_half_an_update():
    """Every column gets the same values, so all have the same statistics between updates."""
    chunk = np.repeat(np.arange(4.0)[:, None], 20000, 1)
    moments = fastnorm.Moments().update(chunk)
    readers = [
        lambda: moments.std(),
        lambda: fastnorm.zscore(chunk[0], moments=moments),
        lambda: pickle.loads(pickle.dumps(moments)).mean,
        lambda: fastnorm.Moments().merge(moments).count,
    ]

    def work(index):
        for turn in range(100):
            if index == len(readers):
                moments.update(chunk + turn)
            else:
                assert np.ptp(readers[index]()) == 0

    at_once(work, len(readers) + 1)


def test_moments_may_merge_each_other():
    pair = [fastnorm.Moments().update(np.ones((1, 9000))) for _ in range(2)]
    at_once(lambda index: [pair[index].merge(pair[1 - index]) for _ in range(20)], 2)
    assert all(np.ptp(m.count) == 0 and m.count[0] > 20 for m in pair)
    assert (copy.copy(pair[0]).update(np.ones((1, 9000))).count == pair[0].count + 1).all()
