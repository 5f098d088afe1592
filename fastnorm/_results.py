"""The types of what the norms return."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fastnorm._types import Array


@dataclass(frozen=True, eq=False, slots=True)
class Stats:
    """The statistics of a forward call: float64, with one value for each slice."""

    mean: Array
    var: Array
    rstd: Array
    _saved: Array = field(repr=False)  # what else the backward pass needs to stay accurate


class Gradients(NamedTuple):
    dx: Array
    dweight: Array | None
    dbias: Array | None


class RMSGradients(NamedTuple):
    dx: Array
    dweight: Array | None


class SwitchableGradients(NamedTuple):
    dx: Array
    dmean_logits: Array
    dvar_logits: Array
    dweight: Array | None
    dbias: Array | None


class WeightGradients(NamedTuple):
    dv: Array
    dg: Array
