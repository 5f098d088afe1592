"""The formulas in extended precision, and the documented error bounds. No fastnorm in here."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

WIDE = np.longdouble
BF16 = ml_dtypes.bfloat16
FLOATS = (np.float32, np.float64, np.float16, BF16)
ACTIVATIONS = ("relu", "leaky_relu", "silu", "gelu", "gelu_tanh")
PI = 4 * np.arctan(WIDE(1))


def wide(a):
    return np.asarray(a).astype(np.float64).astype(WIDE)


def allowed_units(dtype, single=4, double=16):
    return {2: 1, 4: single, 8: double}[np.dtype(dtype).itemsize]


def units(got, exact, size):
    """The largest error, in units of eps * size plus the smallest subnormal."""
    info = ml_dtypes.finfo(got.dtype.type)
    assert got.shape == exact.shape
    unit = WIDE(float(info.eps)) * size + WIDE(float(info.smallest_subnormal))
    overflows = np.abs(exact) + unit > float(info.max)
    return float(np.max(np.where(overflows, 0, np.abs(wide(got) - exact) / unit), initial=0))


def moments(x, axes, centred=True):
    """Mean, deviations and variance. A rough mean comes off first, so an offset costs nothing."""
    x = wide(x)
    if not centred:
        return np.zeros_like(x.sum(axes, keepdims=True)), x, (x * x).mean(axes, keepdims=True)
    origin = (
        x.mean(axes, keepdims=True)
        .astype(np.float64)
        .clip(x.min(axes, keepdims=True), x.max(axes, keepdims=True))
    )
    offset = (x - origin).mean(axes, keepdims=True)
    d = (x - origin) - offset
    return origin + offset, d, (d * d).mean(axes, keepdims=True)


def weighted_moments(x, axes, weights, centred=True):
    """The same where an element counts `weights` times, and the count. An empty slice gives 0."""
    weights = np.broadcast_to(wide(weights), np.shape(x))
    x, count = wide(np.where(weights > 0, x, np.zeros_like(x))), weights.sum(axes, keepdims=True)

    def mean(a):
        return (a * weights).sum(axes, keepdims=True) / np.where(count > 0, count, 1)

    origin = mean(x).astype(np.float64) * centred
    offset = mean(x - origin) * centred
    d = (x - origin) - offset
    return origin + offset, d, mean(d * d), count


def rstd_of(var):
    return np.where(var == 0, 0, 1 / np.sqrt(np.where(var == 0, 1, var)))


def logistic(z):
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))


def activate(name, z):
    """The value and the slope."""
    if name is None:
        return z, np.ones_like(z)
    if name == "relu":
        return np.maximum(z, 0), (z > 0).astype(WIDE)
    if name == "leaky_relu":
        slope = np.where(z > 0, 1, WIDE(0.01))
        return z * slope, slope
    if name == "gelu":
        scaled = (-z / np.sqrt(WIDE(2))).astype(np.float64)
        cdf = wide(np.vectorize(math.erfc, otypes=[float])(scaled)) / 2
        return z * cdf, cdf + z * np.exp(-z * z / 2) / np.sqrt(2 * PI)
    c, cubic = 2 * np.sqrt(2 / PI), WIDE("0.044715")
    u, growth = (z, 1) if name == "silu" else (c * (z + cubic * z**3), c * (1 + 3 * cubic * z * z))
    return z * logistic(u), logistic(u) + z * growth * logistic(u) * logistic(-u)


def sum_to(a, shape):
    return a.sum(tuple(i for i, n in enumerate(shape) if n == 1), keepdims=True)


@dataclass
class Norm:
    """A norm with parameters that broadcast to x. `fixed` is a given mean and variance."""

    x: np.ndarray
    axes: tuple
    weight: np.ndarray = 1
    bias: np.ndarray = 0
    eps: float = 1e-5
    centred: bool = True
    activation: str | None = None
    fixed: tuple | None = None
    where: np.ndarray | None = None

    def __post_init__(self):
        self.weight, self.bias = wide(self.weight), wide(self.bias)
        if self.fixed:
            self.mean, self.var = map(wide, self.fixed)
            d = wide(self.x) - self.mean
        elif self.where is not None:
            self.mean, d, self.var, _ = weighted_moments(
                self.x, self.axes, self.where, self.centred
            )
        else:
            self.mean, d, self.var = moments(self.x, self.axes, self.centred)
        self.present = np.broadcast_to(True if self.where is None else self.where, d.shape)
        d = np.where(self.present, d, 0)
        self.rstd = rstd_of(self.var + self.eps)
        self.standard = d * self.rstd
        self.z = self.standard * self.weight + self.bias
        self.y, self.slope = activate(self.activation, self.z)
        self.y = np.where(self.present, self.y, 0)
        self.size = np.abs(self.weight) * np.maximum(1, np.abs(self.standard)) + np.abs(self.bias)

    def check(self, y):
        limit = allowed_units(y.dtype) + (2 if self.activation and y.itemsize > 2 else 0)
        assert units(y.reshape(self.y.shape), self.y, self.size) <= limit

    def gradients(self, dy):
        """dx, dweight and dbias, each with the size of its unit."""
        dy = np.where(self.present, wide(dy).reshape(self.y.shape), 0)
        count = np.maximum(self.present.sum(self.axes, keepdims=True), 1)
        g = dy * self.slope
        gw = g * self.weight
        dx = gw
        if not self.fixed:
            dx = dx - self.standard * (gw * self.standard).sum(self.axes, keepdims=True) / count
            dx = dx - (gw.sum(self.axes, keepdims=True) / count if self.centred else 0)
        # An activation's slope inherits the rounding of its input.
        reach = np.abs(dy) * (np.maximum(1, self.size) if self.activation else 1)
        largest = np.abs(reach * self.weight).max(self.axes, keepdims=True)
        spread = np.maximum(1, np.abs(self.standard))
        return (
            (dx * self.rstd * self.present, self.rstd * largest * spread**2),
            (
                sum_to(g * self.standard, self.weight.shape),
                sum_to(reach * spread, self.weight.shape),
            ),
            (sum_to(g, self.bias.shape), sum_to(reach, self.bias.shape)),
        )


def switchable(x, mean_logits, var_logits, ddof=0, running=None):
    """For NCHW. The deviations from the mixed mean, the mixed variance, and the batch part."""
    space = tuple(range(2, x.ndim))
    _, d, var = moments(x, space)
    deviations, variances = [d], [var * (x[0, 0].size / WIDE(x[0, 0].size - ddof))]
    for axis in (1, 0):
        mean, d, pooled = moments(x, (axis, *space))
        deviations.append(d)
        variances.append(pooled + (variances[0] - var).mean(axis, keepdims=True))
    if running is not None:
        mean, variances[2] = (wide(a).reshape(mean.shape) for a in running)
        deviations[2] = wide(x) - mean

    def mix(logits, parts):
        shares = np.exp(wide(logits))
        return sum(share * part for share, part in zip(shares, parts, strict=False)) / shares.sum()

    return mix(mean_logits, deviations), mix(var_logits, variances), (mean, variances[2])


def window_sums(a, before, after):
    """Over axis 1, one channel at a time."""
    sums = [a[:, max(c - before, 0) : c + after + 1].sum(1) for c in range(a.shape[1])]
    return np.stack(sums, 1)


def lrn(x, before, after, scale, beta, k, dy=None):
    """For NCHW: y, or with `dy`, dx and the sum of its terms' sizes."""
    x = wide(x)
    base = k + WIDE(scale) * window_sums(x * x, before, after)
    factor = np.where(base == 0, 0, np.where(base == 0, 1, base) ** -WIDE(beta))
    if dy is None:
        return x * factor
    direct = wide(dy) * factor
    terms = 2 * WIDE(scale) * beta * direct * x / np.where(base == 0, 1, base)
    size = np.abs(direct) + np.abs(x) * window_sums(np.abs(terms), after, before)
    return direct - x * window_sums(terms, after, before), size


def scaled(name, x, axis):
    """A feature scaling, and the size of its unit."""
    x = wide(x)
    if name == "minmax_scale":
        low, high = x.min(axis, keepdims=True), x.max(axis, keepdims=True)
        y = (x - low) / np.where(high > low, high - low, 1)
        return y, y
    if name == "log_scale":
        top = np.log1p(np.abs(x).max(axis, keepdims=True))
        y = np.sign(x) * np.log1p(np.abs(x)) / np.where(top > 0, top, 1)
        return y, np.abs(y)
    _, d, var = moments(x, axis)
    z = d * rstd_of(var)
    return (z, np.maximum(1, np.abs(z))) if name == "zscore" else (logistic(z), np.ones_like(z))


def unit_vectors(x, dy, axes, p):
    """y and dx, with the size of dx's unit."""
    x, dy = wide(x), wide(dy)
    length = (np.abs(x) ** p).sum(axes, keepdims=True) ** (wide(1) / p)
    inverse = np.where(length == 0, 0, 1 / np.where(length == 0, 1, length))
    y = x * inverse
    pull = y if p == 2 else np.sign(x)
    dx = inverse * (dy - pull * (dy * y).sum(axes, keepdims=True))
    return y, dx, inverse * (np.abs(dy) + np.abs(pull) * np.abs(dy * y).sum(axes, keepdims=True))


@dataclass
class Softmax:
    """Softmax or its logarithm, with the sizes of the units of its result and its gradient."""

    x: np.ndarray
    axes: tuple | int | None
    scale: float = 1.0
    where: np.ndarray | None = None
    logarithm: bool = False

    def __post_init__(self):
        self.present = np.broadcast_to(True if self.where is None else self.where, self.x.shape)
        x = wide(np.where(self.present, self.x, np.zeros_like(self.x)))
        counts = self.present & (x > -np.inf)
        u = np.where(counts, x, 0) * np.sign(self.scale)
        most = np.max(u, self.axes, keepdims=True, where=counts, initial=-np.finfo(float).max)
        t = np.where(counts, (u - most) * abs(self.scale), -np.inf)
        total = np.exp(t).sum(self.axes, keepdims=True)
        log = t - np.log(np.where(total > 0, total, 1))
        self.p, self.growth = np.exp(log), np.maximum(1, -np.where(counts, t, 0))
        self.y = log if self.logarithm else self.p
        self.size = np.maximum(1, -log) if self.logarithm else self.p * self.growth

    def check(self, y):
        infinite = np.isinf(self.y)
        assert np.all(y[infinite] == -np.inf)
        assert units(y[~infinite], self.y[~infinite], self.size[~infinite]) <= allowed_units(
            y.dtype
        )

    def check_gradient(self, dy, dx):
        dy = wide(np.where(self.present, dy, np.zeros_like(dy)))
        arithmetic = np.float64 if dx.itemsize == 8 else np.float32
        reach = np.maximum(self.p * self.growth, np.finfo(arithmetic).smallest_normal)

        def total(a):
            return a.sum(self.axes, keepdims=True)

        if self.logarithm:
            exact, size = dy - self.p * total(dy), abs(dy) + reach * total(abs(dy))
        else:
            exact = self.p * (dy - total(dy * self.p))
            size = reach * (abs(dy) + total(abs(dy) * reach))
        assert np.all(dx[~self.present] == 0)
        assert units(dx, exact * self.scale, size * abs(self.scale)) <= allowed_units(
            dx.dtype, 8, 32
        )


@dataclass
class GatedNorm:
    """RMS norm with a gate before or after it. The weight broadcasts to x."""

    x: np.ndarray
    gate: np.ndarray
    axes: tuple
    weight: np.ndarray = 1
    eps: float = 1e-6
    first: bool = False
    function: str = "silu"

    def __post_init__(self):
        gate = wide(self.gate)
        rise = logistic(gate) * logistic(-gate)
        self.f, self.slope = (
            (logistic(gate), rise) if self.function == "sigmoid" else activate("silu", gate)
        )
        # The two terms of SiLU's derivative may cancel.
        self.slope_size = rise if self.function == "sigmoid" else logistic(gate) + abs(gate) * rise
        self.growth = np.maximum(1, abs(gate) * (gate < 0))
        self.norm = Norm(self.x, self.axes, self.weight, eps=self.eps, centred=False)
        if self.first:
            # Norm would round its input to float64.
            u = wide(self.x) * self.f
            self.norm.rstd = rstd_of((u * u).mean(self.axes, keepdims=True) + self.eps)
            self.norm.standard = u * self.norm.rstd
            self.norm.y = self.norm.standard * self.norm.weight
            self.growth = self.growth.max(self.axes, keepdims=True)
        self.spread = np.maximum(1, abs(self.norm.standard))

    def check(self, y):
        after = 1 if self.first else self.f
        size = abs(self.norm.weight * after) * self.spread * self.growth
        assert units(y, self.norm.y * after, size) <= allowed_units(y.dtype, 6, 18)

    def check_gradients(self, dy, gradients):
        norm, dy = self.norm, wide(dy)
        inner = dy if self.first else dy * self.f
        g = inner * norm.weight
        du = norm.rstd * (g - norm.standard * (g * norm.standard).mean(self.axes, keepdims=True))
        du_size = norm.rstd * (abs(g) * self.growth).max(self.axes, keepdims=True) * self.spread**2
        if self.first:
            x = wide(self.x)
            dx = du * self.f, du_size * abs(self.f)
            dgate = du * x * self.slope, du_size * abs(x) * self.slope_size
        else:
            dx = du, du_size
            reach = abs(dy * norm.weight) * self.spread * np.maximum(1, abs(wide(self.gate)))
            dgate = dy * norm.y * self.slope, reach * self.slope_size
        shape = norm.weight.shape
        dweight = (
            sum_to(inner * norm.standard, shape),
            sum_to(abs(inner) * self.spread * self.growth, shape),
        )
        for got, (value, size) in zip(gradients, (dx, dgate, dweight), strict=True):
            if got is not None:
                assert units(got.reshape(value.shape), value, size) <= allowed_units(
                    got.dtype, 8, 32
                )
