"""The types that the norms return: their statistics, and their gradients."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fastnorm._types import Array


@dataclass(frozen=True, eq=False, slots=True)
class Stats:
    """The statistics of a forward call: float64, with one value for each slice."""

    mean: Array
    var: Array
    rstd: Array
    _saved: Array = field(repr=False)  # extra values that keep the backward pass accurate


class Gradients(NamedTuple):
    dx: Array
    dweight: Array | None
    dbias: Array | None


class RMSGradients(NamedTuple):
    dx: Array
    dweight: Array | None


class GatedGradients(NamedTuple):
    dx: Array
    dgate: Array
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
