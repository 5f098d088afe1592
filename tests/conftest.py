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
