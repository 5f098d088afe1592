"""Times calls, alone or against each other."""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from fastnorm._types import Array

Call = Callable[[], object]


def call_times(call: Call, budget: float) -> list[float]:
    """The seconds of at least three calls, and of as many more as the budget allows."""
    times: list[float] = []
    end = time.perf_counter() + budget
    while (start := time.perf_counter()) < end or len(times) < 3:
        call()
        times.append(time.perf_counter() - start)
    return times


def median_seconds(call: Call, budget: float = 0.05) -> float:
    return statistics.median(call_times(call, budget))


def in_turns(calls: Sequence[Call], budget: float = 0.02, rounds: int = 5) -> tuple[float, Array]:
    """Returns the first call's seconds, and the ratio of each other call's time to it.

    The calls are timed in turn in each round, so that noise on the machine affects all alike.
    """
    times = np.array([[median_seconds(call, budget) for call in calls] for _ in range(rounds)])
    return float(np.median(times[:, 0])), np.median(times[:, 1:] / times[:, :1], 0)
