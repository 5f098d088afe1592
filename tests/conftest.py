import os

import pytest
from hypothesis import HealthCheck, settings

import fastnorm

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
