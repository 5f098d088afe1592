"""Prints a digest of each operation's results, to compare between instruction sets."""

import hashlib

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
