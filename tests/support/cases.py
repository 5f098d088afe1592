"""Each of the five plain norms as a call of fastnorm beside the reference's view of it."""

from dataclasses import dataclass

import numpy as np
from reference import Norm, allowed_units, lrn, units
from samples import from_layout, noise, parameters, to_layout

import fastnorm


@dataclass(frozen=True)
class Case:
    name: str  # layer, rms, batch, infer, instance or group
    shape: tuple
    detail: object = None  # axes for layer and RMS norm, groups for group norm
    layout: str = "NCHW"
    parameter_shape: tuple | None = None  # to broadcast in layer and RMS norm; otherwise (N, C)

    def __str__(self):
        return "-".join(str(v).replace(" ", "") for v in vars(self).values() if v is not None)

    def geometry(self):
        """The shape that x is viewed in, its reduced axes, and the parameters' shape there."""
        shape, rank = self.shape, len(self.shape)
        if self.name in ("layer", "rms"):
            axes = tuple(sorted(a % rank for a in np.atleast_1d(self.detail)))
            along = tuple(n if i in axes else 1 for i, n in enumerate(shape))
            return shape, axes, self.parameter_shape or along
        c = 1 if self.layout == "NCHW" else rank - 1
        along = tuple(n if i == c else 1 for i, n in enumerate(shape))
        if self.parameter_shape:
            along = (shape[0], *along[1:])
        if self.name == "group":
            split = (self.detail, shape[c] // self.detail)
            shape, along = (s[:c] + split + s[c + 1 :] for s in (shape, along))
        first = 0 if self.name in ("batch", "infer") else 1
        return shape, tuple(i for i in range(first, len(shape)) if i != c), along

    def bind(self, x, eps=1e-5, activation=None, affine=True, parameter_type=None, where=None):
        """The function's name, its keyword arguments, and the reference."""
        shape, axes, along = self.geometry()
        weight, bias = parameters(along, parameter_type or x.dtype)
        options, given = {"eps": eps, "activation": activation}, {}
        if self.name in ("layer", "rms"):
            options["axis"] = self.detail
            own = self.parameter_shape or tuple(shape[a] for a in axes)
        else:
            options["layout"], own = self.layout, self.parameter_shape or (-1,)
        if affine:
            given = {"weight": weight} if self.name == "rms" else {"weight": weight, "bias": bias}
        options |= {key: value.reshape(own) for key, value in given.items()}
        if where is not None:
            options["where"], given["where"] = where, np.broadcast_to(where, x.shape).reshape(shape)
        if self.name == "group":
            options["num_groups"] = self.detail
        if self.name == "batch":
            options["training"] = True
        if self.name == "infer":
            plain = Norm(x.reshape(shape), axes, where=given.get("where"))
            given["fixed"] = plain.mean.astype(float), plain.var.astype(float) * 1.5
            options["running_mean"], options["running_var"] = (a.ravel() for a in given["fixed"])
        ones = {"weight": np.ones(along), "bias": np.zeros(along)}
        exact = Norm(
            x.reshape(shape), axes, eps=eps, centred=self.name != "rms", activation=activation,
            **(ones | given),
        )  # fmt: skip
        return f"{self.name.replace('infer', 'batch')}_norm", options, exact

    def check_forward(self, x, **choices):
        name, options, exact = self.bind(x, **choices)
        y = getattr(fastnorm, name)(x, **options)
        assert (y.shape, y.dtype) == (x.shape, x.dtype.newbyteorder("="))
        exact.check(y)

    def check_backward(self, x, **choices):
        name, options, exact = self.bind(x, **choices)
        dy = noise(x.shape, np.float64, seed=5) + 0.5
        if options["activation"] in (
            "relu",
            "leaky_relu",
        ):  # rounding may put these on either side of the kink
            dy[(np.abs(exact.z) < 1e-5 * exact.size).reshape(x.shape)] = 0
        dy = np.where(options.get("where", True), dy, np.nan).astype(x.dtype)
        _, stats = getattr(fastnorm, name)(x, **options, return_stats=True)
        for given in (stats, None):
            got = getattr(fastnorm, f"{name}_backward")(dy, x, **options, stats=given)
            for key, gradient, (value, size) in zip(
                ("x", "weight", "bias"), got, exact.gradients(dy), strict=False
            ):
                like = options.get(key, x if key == "x" else None)
                if like is None:
                    assert gradient is None
                    continue
                assert (gradient.shape, gradient.dtype) == (
                    like.shape,
                    like.dtype.newbyteorder("="),
                )
                coarsest = max(x, like, key=lambda a: -a.itemsize).dtype
                error = units(gradient.reshape(value.shape).astype(coarsest), value, size)
                assert error <= allowed_units(coarsest, 8, 32), key


def images(name, nchw, detail=None):
    nhwc = (nchw[0], *nchw[2:], nchw[1])
    return [Case(name, nchw, detail), Case(name, nhwc, detail, "NHWC")]


SMALL = [
    Case("layer", (5, 77), -1),
    Case("layer", (3, 4, 5, 7), (3, 1, 2)),
    Case("layer", (2, 21, 3, 9), 1),
    Case("layer", (2, 6, 3, 9), (0, 2)),
    Case("layer", (3, 5, 40), -1, parameter_shape=(3, 1, 40)),
    Case("layer", (2, 6, 5, 7), (1, 2, 3), parameter_shape=(1, 6, 1, 1)),
    Case("layer", (2, 6, 5), 1, parameter_shape=(2, 6, 5)),
    Case("rms", (19, 130), -1),
    Case("rms", (2, 37, 19), 1),
    Case("batch", (70, 5)),
    Case("group", (3, 12), 2),
    Case("group", (2, 1300), 13),
    *images("batch", (5, 3, 7, 9)),
    *images("batch", (2, 5, 3, 4, 13)),
    *images("infer", (2, 19, 5, 7)),
    *images("instance", (2, 5, 67)),
    *images("group", (3, 12, 5, 7), 4),
    *images("group", (2, 6, 9, 17), 1),
    Case("instance", (3, 5, 67), parameter_shape=(3, 5)),
    Case("instance", (3, 9, 5), None, "NHWC", (3, 5)),
    Case("group", (3, 12, 5, 7), 4, parameter_shape=(3, 12)),
    Case("group", (3, 5, 7, 12), 4, "NHWC", (3, 12)),
    Case("group", (5, 12, 2, 2), 3, parameter_shape=(5, 12)),
]

# Many tiles, parts or blocks, with ragged ends.
LARGE = [
    Case("layer", (2, 70001), -1),
    Case("layer", (1100, 67), -1),
    Case("layer", (2, 70, 1100), 1),
    Case("layer", (1300, 37), 0),
    Case("rms", (3, 33000), -1),
    Case("batch", (30011, 3)),
    Case("batch", (40, 2100)),
    *images("batch", (9, 5, 61, 67)),
    *images("batch", (18, 45, 7, 7)),
    *images("infer", (1, 3, 150, 151)),
    *images("instance", (1, 2, 190, 191)),
    *images("group", (1, 30, 53, 55), 3),
    *images("group", (1, 2200, 3, 7), 2),
]


def check_lrn(x, layout, before, after, alpha=0.7, beta=0.75, k=1.5):
    """Forward and backward, for an x that is given as NCHW."""
    dy = noise(x.shape, x.dtype, seed=1)
    arguments = (before, after), alpha, beta, k
    formula = x, before, after, alpha / (before + after + 1), beta, k
    y = fastnorm.local_response_norm(to_layout(x, layout), *arguments, layout=layout)
    exact = lrn(*formula)
    assert units(from_layout(y, layout), exact, np.abs(exact)) <= allowed_units(x.dtype, 6, 16)
    dx = fastnorm.local_response_norm_backward(
        to_layout(dy, layout), to_layout(x, layout), *arguments, layout=layout
    )
    assert units(from_layout(dx, layout), *lrn(*formula, dy)) <= allowed_units(x.dtype, 8, 32)
