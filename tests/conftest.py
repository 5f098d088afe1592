"""Settings and fixtures for all tests. The helpers that they share are in support/."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import fastnorm

# pytest puts this folder on the path, where torch/ would pass for PyTorch if that is not installed.
# It does so again for any test file that lies here, so each belongs in a subfolder.
TESTS = Path(__file__).resolve().parent
sys.path[:] = [str(TESTS / "support"), *(p for p in sys.path if Path(p).resolve() != TESTS)]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def default_threads():
    yield
    fastnorm.set_num_threads(None)


@pytest.fixture
def kernel_calls(monkeypatch):
    """The settings of each of the PyTorch adapter's calls that a kernel served."""
    import torch

    from fastnorm.torch import _autograd

    torch.manual_seed(0)
    calls = []
    for name in ("tensor_forward", "tensor_backward"):

        def spy(norm, *rest, kernel=getattr(_autograd, name)):  # noqa: B008
            result = kernel(norm, *rest)
            if result is not None:
                calls.append(norm)
            return result

        monkeypatch.setattr(_autograd, name, spy)
    return calls
