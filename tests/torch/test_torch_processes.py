"""Thread pools, forks and pickles, each in a fresh interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fastnorm

torch = pytest.importorskip("torch")

from fastnorm.torch import accelerate  # noqa: E402

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")

FLUSHING = """
import numpy as np, torch, fastnorm

x = np.random.default_rng(0).standard_normal((300, 500), np.float32) * np.float32(1e-40)
expected = fastnorm.lp_normalize(x), fastnorm.standardize(x, 0, 2)
assert torch.set_flush_denormal(True)
for threads in (1, 3):
    fastnorm.set_num_threads(threads)
    results = fastnorm.lp_normalize(x), fastnorm.standardize(x, 0, 2)
    assert [y.tobytes() for y in results] == [y.tobytes() for y in expected]
"""

POOL = """
import os
from fastnorm.torch import _threads, functional

def threads():
    return len(os.listdir("/proc/self/task"))

torch.set_num_threads(1)
x = torch.arange(2.0**18).reshape(256, 1024)
before = threads()
alone = functional.layer_norm(x, [1024])
assert threads() == before, "one thread was asked for"
torch.set_num_threads(3)
torch.nn.functional.layer_norm(x, [1024])
before = threads()
for _ in range(2):
    assert torch.equal(functional.layer_norm(x, [1024]), alone)
    assert threads() == before, "a second pool appeared"
    fastnorm._core.borrow_team(_threads.team_entry(torch._C.__file__))
"""

FORK = """
import os, signal
import numpy as np
import torch

torch.set_num_threads(2)
x = torch.randn(256, 1024, generator=torch.Generator().manual_seed(0))
expected = torch.nn.functional.layer_norm(x, [1024]).numpy()
{before}
child = os.fork()
if not child:
    signal.alarm(30)
    import fastnorm
    os._exit(0 if np.allclose({call}, expected, atol=1e-5) else 1)
assert os.waitpid(child, 0)[1] == 0
"""

NEIGHBOUR = """
import os, signal
import numpy as np, torch, fastnorm

torch.set_num_threads(2)
fastnorm.set_num_threads(2)
x = np.random.default_rng(0).standard_normal((2000, 500))
for _ in range(2):
    fastnorm.zscore(x)
    child = os.fork()
    if not child:
        signal.alarm(30)
        os._exit(0 if torch.ones(2000, 2000).sum() == 4e6 else 1)
    assert os.waitpid(child, 0)[1] == 0
"""

BORROW = """
from fastnorm import _core
from fastnorm.torch import _threads, functional
_core.borrow_team(_threads.team_entry(torch._C.__file__))  # as in a wheel
functional.layer_norm(x, [1024])
"""


def run(code, folder):
    paths = [str(Path(fastnorm.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()


@linux_only
@pytest.mark.parametrize("imports", ["torch, fastnorm", "fastnorm, torch"])
def test_one_pool_of_pytorchs_size(imports, tmp_path):
    run(f"import {imports}\n{POOL}", tmp_path)


@linux_only
def test_fork_after_borrowing(tmp_path):
    run(FORK.format(before=BORROW, call="functional.layer_norm(x, [1024]).numpy()"), tmp_path)


@linux_only
def test_our_threads_do_not_hang_pytorch_in_a_forked_child(tmp_path):
    run(NEIGHBOUR, tmp_path)


@linux_only
def test_first_import_in_a_forked_child(tmp_path):
    run(FORK.format(before="", call="fastnorm.layer_norm(x.numpy())"), tmp_path)


def test_flushing_subnormals_changes_no_bit(tmp_path):
    run(FLUSHING, tmp_path)


def test_pickle_loads_in_a_fresh_process(tmp_path):
    model, x = accelerate(torch.nn.RMSNorm(4)), torch.arange(4.0)
    torch.save((model, x, model(x).detach()), tmp_path / "model.pt")
    code = """
import sys, torch
model, x, y = torch.load("model.pt", weights_only=False)
assert torch.equal(model(x), y) and "FastNorm" in model(x).grad_fn.name()
assert "transformers" not in sys.modules
"""
    run(code, tmp_path)
