"""Times calls on data and shapes that invite a slow path, each beside what it should match.

Usage: python -m asv_benchmarks.cliffs [PART_OF_A_NAME]
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from sklearn import preprocessing

import fastnorm as fn
import fastnorm.sklearn
from fastnorm._bench.timing import Call, in_turns

Cliff = tuple[str, Call, str, Call]


def noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def odd_data() -> Iterator[Cliff]:
    table = noise(10000, 784)
    constant, gaps = table.copy(), table.copy()
    constant[:, ::2], gaps[::32, 5] = 0, np.nan
    for scale in (fn.minmax_scale, fn.log_scale):
        name = f"{scale.__name__}, every other column 0"
        yield name, partial(scale, constant), "noise", partial(scale, table)
    for axis in (0, 1):
        omit = partial(fn.zscore, gaps, axis, nan_policy="omit")
        yield f"zscore over axis {axis}, some NaN", omit, "noise", partial(fn.zscore, table, axis)
    rows, gelu = noise(1024, 1024), partial(fn.layer_norm, activation="gelu")
    tiny = rows * np.float32(1e-25)
    yield "layer_norm+gelu of 1e-25", partial(gelu, tiny), "noise", partial(gelu, rows)
    narrow = noise(16384, 64)
    spoiled = partial(fn.rms_norm, np.where(np.arange(64) == 5, np.nan, narrow))
    yield "rms_norm, a NaN in every row", spoiled, "noise", partial(fn.rms_norm, narrow)


def odd_shapes() -> Iterator[Cliff]:
    few = noise(4, 250_000).astype(float)
    yield "mean of 4x250000", partial(fn.mean, few, 0), "NumPy", partial(few.mean, 0)
    sample, moments = noise(1, 16384), fn.Moments().update(noise(50, 16384))
    mean, std = moments.mean, moments.std()
    fitted = partial(fn.zscore, sample, moments=moments)
    yield "zscore of one sample", fitted, "NumPy", lambda: (sample - mean) / std
    image = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    scale = partial(fn.minmax_scale, image, axis=None, dtype=np.float32)
    yield (
        "minmax_scale of bytes",
        scale,
        "NumPy",
        lambda: (image - image.min()) / np.float32(np.ptp(image)),
    )


def odd_masks() -> Iterator[Cliff]:
    volume = np.asfortranarray(noise(128, 128, 128))
    where = noise(128, 128, 128) < 1
    for axis in (None, (0, 1)):
        other, same = (
            partial(fn.zscore, volume, axis, where=mask)
            for mask in (where, np.asfortranarray(where))
        )
        yield f"zscore over {axis}, a transposed mask", other, "the same order", same


def own_weights() -> Iterator[Cliff]:
    x = noise(8, 64, 64, 64)

    def standardize() -> tuple[np.ndarray, np.ndarray]:
        rstd = 1 / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return (x - x.mean(1, keepdims=True)) * rstd, rstd

    def backward() -> object:
        (z, rstd), g = standardize(), x * x
        dx = rstd * (g - g.mean(1, keepdims=True) - z * (g * z).mean(1, keepdims=True))
        return dx, x * z, x.copy()

    name = "layer_norm, a weight for each element"
    yield name, partial(fn.layer_norm, x, x, x, axis=1), "NumPy", lambda: standardize()[0] * x + x
    yield "its backward", partial(fn.layer_norm_backward, x, x, x, x, axis=1), "NumPy", backward


def short_slices() -> Iterator[Cliff]:
    x, weight = noise(9 << 18), noise(64)
    large = partial(fn.instance_norm, x.reshape(-1, 64, 64, 64), weight=weight)
    for side in (1, 2, 3):
        planes = x.reshape(-1, 64, side, side)
        instance, group = (
            partial(fn.instance_norm, planes, weight=weight),
            partial(fn.group_norm, planes, 8, weight),
        )
        yield f"instance_norm of {side}x{side} planes", instance, "64x64", large
        yield f"group_norm of {side}x{side} planes", group, "64x64", large
    for width in (1, 2, 3, 4, 16):
        rows = partial(fn.layer_norm, x.reshape(-1, width), weight[:width])
        yield f"layer_norm of rows of {width}", rows, "64x64", large


def varied_rows() -> Iterator[Cliff]:
    heads, weights = noise(512, 32, 128), noise(1, 32, 128)
    own, shared = (partial(fn.rms_norm, heads, weight) for weight in (weights, weights[0, 0]))
    yield "rms_norm, a weight for each head", own, "one weight", shared
    token, weight = noise(2, 1, 4096)
    plain = partial(fn.rms_norm, token, weight[0])
    half_weight = partial(fn.rms_norm, token, weight[0].astype(np.float16))
    yield "a token with a float16 weight", half_weight, "float32", plain
    yield "a token with a float16 result", partial(plain, dtype=np.float16), "float32", plain
    for shape in ((2048, 768), (500_000, 4)):
        x = noise(*shape)
        name = f"zscore of rows of {shape[1]}"
        yield name, partial(fn.zscore, x, -1), "layer_norm", partial(fn.layer_norm, x)
    unmasked = partial(fn.softmax, noise(4, 512, 512))
    yield "causal softmax", partial(unmasked, where=np.tri(512, dtype=bool)), "no mask", unmasked


def sparse_rows(rows: int, columns: int, entries: int, shuffled: bool = False) -> sparse.csr_array:
    """Each row has so many entries, spread over all columns."""
    rng, apart = np.random.default_rng(0), columns // entries
    indices = np.arange(entries) * apart + rng.integers(0, apart, (rows, entries))
    indices = rng.permuted(indices, axis=1) if shuffled else indices
    places = (a.astype(np.int32) for a in (indices.ravel(), np.arange(rows + 1) * entries))
    return sparse.csr_array((rng.standard_normal(indices.size), *places), (rows, columns))


def sparse_on_one_thread() -> Iterator[Cliff]:
    libraries = fastnorm.sklearn, preprocessing
    scalers = [library.StandardScaler(with_mean=False) for library in libraries]
    fn.set_num_threads(1)
    for name, shape in (("entries", (200_000, 1000, 50)), ("columns", (10_000, 10**7, 100))):
        x = sparse_rows(*shape)
        ours, theirs = (partial(scaler.fit, x) for scaler in scalers)
        yield f"sparse StandardScaler, 10 million {name}", ours, "scikit-learn", theirs
    x = sparse_rows(100_000, 100_000, 100, shuffled=True)
    ours, theirs = (partial(library.Normalizer().transform, x) for library in libraries)
    yield "sparse Normalizer, unsorted indices", ours, "scikit-learn", theirs
    fn.set_num_threads(None)


def main() -> None:
    print(f"{'':42}{'microseconds':>14}  over the time of")
    dense = odd_data, odd_shapes, odd_masks, own_weights, short_slices, varied_rows
    for cliffs in (*dense, sparse_on_one_thread):
        for name, call, other_name, other in cliffs():
            if "".join(sys.argv[1:]) in name:
                seconds, (ratio,) = in_turns([call, other])
                print(f"{name:42}{seconds * 1e6:14.0f}  {1 / ratio:.2f} of {other_name}")


if __name__ == "__main__":
    main()
