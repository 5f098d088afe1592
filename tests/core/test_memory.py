"""No array-sized temporaries, no leaks, and sizes beyond 32 bits."""

import contextlib
import gc
import os
import sys

import numpy as np
import pytest
from operations import DIFFERENTIABLE, NAMES, backward, forward
from processes import run_script
from samples import noise

import fastnorm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Writing 5 to clear_refs resets the peak. Huge pages would blur it by 2 MiB at a time.
PEAK = """
    import ctypes
    ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE
    def status(key):
        return next(int(l.split()[1]) for l in open("/proc/self/status") if l.startswith(key)) << 10
    def peak_of(call):
        ctypes.CDLL(None).malloc_trim(0)
        open("/proc/self/clear_refs", "w").write("5")
        before = status("VmRSS")
        call()
        return status("VmHWM") - before
    fastnorm.set_num_threads(2)
"""


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (3, 2, 1, 0)])
def test_no_array_sized_temporaries(order):
    script = f"""
    from operations import *
    shape, order = np.array([8, 64, 100, 101]), {order}
    x, dy = (np.ones(shape[list(order)], np.float32).transpose(np.argsort(order)) for _ in "xy")
    forward('layer', x[:1])  # loads modules and starts threads
    assert peak_of(x.copy) > 0.9 * x.nbytes
    limit = 0.02 * x.nbytes + (2 << 20)
    for name in TABLE:
        assert peak_of(lambda: forward(name, x, out=x)) < limit, name
    for name in DIFFERENTIABLE:
        dgate = 2 * x.size * name.startswith("gated")  # a second result, of float16
        assert peak_of(lambda: backward(name, dy, x, out=dy)) < limit + dgate, name
    assert peak_of(lambda: fastnorm.add_rms_norm(x, dy, out=(x, dy))) < limit
    pixels = np.ones_like(x, np.uint8)
    assert peak_of(lambda: fastnorm.zscore(pixels, (0, 2, 3), out=x)) < limit
    padded = np.ones((8000, 1000), np.float32)[:, :900]
    assert peak_of(lambda: fastnorm.zscore(padded, out=padded)) < limit
    """
    run_script(PEAK + script)


def test_no_array_is_copied_or_expanded_whole(tmp_path):
    script = f"""
    from operations import *
    from samples import DISGUISES
    limit, x = 4 << 20, np.ones((16, 64, 100, 101), np.float32)
    forward('layer', x[:1])
    for disguise in ("swapped", "misaligned", "every_other", "cropped"):
        given = DISGUISES[disguise](x)
        for name in TABLE:
            assert peak_of(lambda: forward(name, given, out=given)) < limit, (name, disguise)
        for name in DIFFERENTIABLE:
            most = limit + 2 * x.size * name.startswith("gated")  # dgate is a second result
            assert peak_of(lambda: backward(name, x, given, out=x)) < most, (name, disguise)
    np.save({str(tmp_path / "x.npy")!r}, x.astype(">f4"))
    mapped = np.load({str(tmp_path / "x.npy")!r}, mmap_mode="r")[:, 1:, :, 1:]
    mapped.sum()  # the file's own pages count as resident
    windows = np.lib.stride_tricks.sliding_window_view(np.ones(200_000, np.float32), 500)
    valid = np.arange(101) % 3 > 0
    for call in (
        lambda: fastnorm.mean_var(mapped, (0, 2, 3)),
        lambda: fastnorm.mean(windows, 1),
        lambda: fastnorm.var(np.broadcast_to(x[:1], (100, *x.shape[1:]))),
        lambda: fastnorm.instance_norm(x, where=valid, out=x),
        lambda: fastnorm.mean_var(x, (0, 1), weights=valid * 0.5 + 1),
    ):
        assert peak_of(call) < limit
    """
    run_script(PEAK + script)


def test_freed_results_are_kept_within_a_bound():
    script = """
    before = status("VmRSS")
    for rows in range(5000, 12000, 500):
        fastnorm.layer_norm(np.ones((rows, 1000)))
    print((status("VmRSS") - before) >> 20)
    """
    assert int(run_script(PEAK + script)) <= 130


def test_a_failed_allocation_is_a_memory_error():
    script = """
    import resource
    x = np.ones((1, 20_000_000), np.float32)
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + (40 << 20), -1))
    for call in (lambda: fastnorm.layer_norm(x), lambda: fastnorm.local_response_norm(x, 3, out=x)):
        try:
            call()
        except MemoryError:
            print("refused", x.min())
    """
    assert run_script(PEAK + script).splitlines() == ["refused 1.0"] * 2


def test_no_leaks():
    x, weight = noise((2, 4, 3, 5)), np.ones(5, np.float32)
    out, scattered = np.empty_like(x), np.empty((2, 4, 3, 10), np.float32)[..., ::2]

    def calls():
        for name in NAMES:
            forward(name, x), forward(name, x, out=scattered)
            with contextlib.suppress(ValueError):
                forward(name, x, out=out[1:])
        for name in DIFFERENTIABLE:
            backward(name, x, x, out=out)
        with contextlib.suppress(ValueError):
            fastnorm.layer_norm(x, weight, weight[1:], out=out)
        fastnorm.layer_norm(x, weight, return_stats=True), fastnorm.std(x, 0)
        fastnorm.Moments().update(x)

    def usage():
        gc.collect()  # also empties Python's lists of free objects
        with open("/proc/self/statm") as pages:
            resident = int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        references = [sys.getrefcount(a) for a in (x, weight, out, scattered, x.dtype)]
        return references, sys.getallocatedblocks(), resident

    for _ in range(100):
        calls()
    before = usage()
    for _ in range(600):
        calls()
    after = usage()
    assert after[0] == before[0]
    assert after[1] - before[1] < 300
    assert after[2] - before[2] < 1 << 20


@pytest.mark.skipif(
    not os.environ.get("FASTNORM_TEST_HUGE"), reason="5 GB; set FASTNORM_TEST_HUGE=1"
)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((2**31 + 4096,), 0),
        ((2**19 + 1, 4096), 1),
        ((2**30 + 2048, 2), None),
        ((2**29 + 1024, 4), 0),
    ],
)
def test_more_than_2_to_the_31_elements(shape, axis):
    x = np.empty(shape, np.float16)
    runs = x.reshape(-1, 8)
    runs[:] = [3] * 4 + [7] * 4
    fastnorm.layer_norm(x, eps=0, axis=axis, out=x)
    assert (runs[::4099] == [-1] * 4 + [1] * 4).all()
    assert (runs[-1000:] == runs[0]).all()
    assert fastnorm.mean_var(x) == (0, 1)


def test_quantiles_of_more_than_2_to_the_31_elements():
    """Overlapping windows make a slice of that length from little memory."""
    rows, width = 2**15 + 1, 2**16
    for dtype, q in [(np.float32, [0.3]), (np.uint16, [0.1, 0.5, 1])]:
        period = np.random.default_rng(0).permutation(width).astype(dtype)
        x = np.lib.stride_tricks.sliding_window_view(np.tile(period, 2), width)[:rows]
        ranks = np.floor(np.multiply(q, x.size - 1))
        assert np.array_equal(fastnorm.quantile(x, q, method="lower"), ranks // rows)
