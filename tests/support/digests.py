"""Prints a digest of each operation's results, to compare between instruction sets."""

import hashlib
from importlib.util import find_spec

import numpy as np
from operations import DIFFERENTIABLE, NAMES, backward, forward
from reference import BF16
from samples import data

SHAPES = [(3, 6, 31, 37), (2, 70, 3, 3), (1, 2, 2, 9001)]

for name in NAMES:
    for dtype in map(np.dtype, (np.float32, np.float64, np.float16, BF16)):
        digest = hashlib.sha256()
        for shape in SHAPES:
            x, dy = (data("noise", shape, dtype, seed) for seed in (0, 1))
            for a in (x, np.asfortranarray(x)):
                gradients = backward(name, dy, a) if name in DIFFERENTIABLE else ()
                for result in (forward(name, a), *gradients):
                    digest.update(b"" if result is None else result.tobytes())
        print(name, dtype, digest.hexdigest()[:16])

if find_spec("sklearn"):
    from fastnorm.sklearn import PowerTransformer, QuantileTransformer

    x = np.exp(data("noise", (1203, 5), np.float64)) - [0, 1, 2, 0, 99]
    for transformer in (PowerTransformer(), QuantileTransformer(output_distribution="normal")):
        y = transformer.fit_transform(x)
        print(
            transformer,
            hashlib.sha256(np.vstack([y, transformer.inverse_transform(y)])).hexdigest(),
        )
