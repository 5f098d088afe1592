"""`standardize`, `unstandardize` and `normalize_images`."""

import itertools

import numpy as np
import pytest
from operations import assert_same_bits, streaming
from PIL import Image
from reference import FLOATS, allowed_units, units, wide
from samples import DISGUISES, data, noise, placed

import fastnorm

pytestmark = pytest.mark.kernels

MEAN, STD = np.array([0.485, 0.456, 0.406, 0.3, 0.9]), np.array([0.229, 0.224, 0.225, 1.5, 0.01])


def check(y, exact):
    assert units(y, exact, np.maximum(1, np.abs(exact))) <= allowed_units(y.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(5, 3, 47), (2, 1500, 9), (70, 2, 600)])
def test_every_way_to_broadcast(dtype, shape):
    x = data("offset", shape, dtype)
    shapes = [np.where(kept, shape, 1) for kept in itertools.product([0, 1], repeat=3)]
    for first, second in zip(
        [*shapes, (), shapes[1][2:]], [*shapes[::-1], (), shapes[2][1:]], strict=True
    ):
        mean, std = float(x.flat[0]) + noise(first, float), 0.5 + noise(second, float) ** 2
        z = fastnorm.standardize(x, mean, std)
        assert z.dtype == dtype
        check(z, (wide(x) - mean) / std)
        back, scaled = fastnorm.unstandardize(z, mean, std), wide(z) * std
        assert units(back, scaled + mean, np.abs(scaled) + np.abs(mean)) <= allowed_units(dtype)


def test_extreme_statistics():
    x = np.float32([[3e38, 1e-40, 5, 1], [-3e38, 3e-40, np.nan, 2]])
    mean, std = np.array([-3e38, 0, 1, 0]), np.array([1e38, 1e-41, 0, -2])
    y = fastnorm.standardize(x, mean, std)
    np.testing.assert_allclose(y, [[6, 10, 4, -0.5], [0, 30, np.nan, -1]], 1e-4, 1e-6)
    assert fastnorm.standardize(x, mean, std, out=x) is x
    assert_same_bits(x, y)


def pixels(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


def exact_images(images, max_value=255):
    channels = np.shape(images)[-1]
    return np.moveaxis((wide(images) / max_value - MEAN[:channels]) / STD[:channels], -1, -3)


def normalized(images, **options):
    channels = np.shape(images)[-3 if options.get("layout") == "NCHW" else -1]
    return fastnorm.normalize_images(images, MEAN[:channels], STD[:channels], **options)


VIEWS = {
    "whole": np.s_[...],
    "crop": np.s_[:, 1:-1, 2:-1],
    "mirror": np.s_[:, :, ::-1],
    "upside_down": np.s_[:, ::-1],
    "bgr": np.s_[..., ::-1],
    "mirror_bgr": np.s_[:, :, ::-1, ::-1],
    "no_alpha": np.s_[..., :3],
    "thinned": np.s_[::2, ::2, ::2],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_views_in_every_layout_have_the_same_bits(view, channels):
    for size, dtype in zip(
        [(3, 4), (5, 21), (4, 67), (33, 130), (3, 2100)], (*FLOATS, None), strict=True
    ):
        images = pixels((3, *size, channels))[view]
        y = normalized(images, dtype=dtype)
        assert (y.dtype, y.flags.c_contiguous) == (dtype or np.float32, True)
        check(y, exact_images(images))
        planes = np.moveaxis(images, 3, 1)
        for given, layout in ((images, "NHWC"), (planes, "NCHW"), (planes.copy(), "NCHW")):
            assert_same_bits(normalized(given, layout=layout, dtype=dtype), y)
            last = normalized(list(given), layout=layout, result_layout="NHWC", dtype=dtype)
            assert last.flags.c_contiguous
            assert_same_bits(np.moveaxis(last, 3, 1), y)
        assert_same_bits(normalized(list(images), dtype=dtype), y)
        assert_same_bits(normalized(images[1], dtype=dtype), y[1])
        assert_same_bits(normalized([images[1]], dtype=dtype), y[1:2])


def test_planes_that_bypass_the_cache():
    images = pixels((12, 500, 504, 3))
    with streaming(False):
        expected = np.stack([normalized(image) for image in images])
    for offset in (0, 20):
        with streaming():
            assert_same_bits(normalized(images, out=placed(expected * 0, offset)), expected)


def test_any_out_on_any_threads():
    images = pixels((7, 500, 504, 3))
    expected = normalized(images)
    check(expected[-1, :, -9:], exact_images(images[-1, -9:]))
    fastnorm.set_num_threads(5)
    assert_same_bits(normalized(list(images), out=placed(expected * 0, 20)), expected)
    for disguise in DISGUISES.values():
        out = disguise(np.zeros((2, 3, 40, 90), np.float32))
        assert normalized(images[:2, :40, :90], out=out) is out
        assert_same_bits(out, expected[:2, :, :40, :90])


@pytest.mark.parametrize(
    ("dtype", "given", "unit"),
    [("u2", None, 65535), (">u2", 4095, 4095), ("f4", None, 1), ("f8", 255, 255), ("i4", 9, 9)],
)
def test_other_types(dtype, given, unit):
    images = pixels((2, 9, 50, 3), dtype)
    y = normalized(images, max_value=given)
    assert y.dtype == np.float32
    check(y, exact_images(images, unit))


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_grey_images(layout):
    grey = pixels((5, 28, 30))
    exact = exact_images(grey[..., None])
    for given in (list(grey), [Image.fromarray(image) for image in grey]):
        check(fastnorm.normalize_images(given, MEAN[0], STD[0], layout=layout), exact)
        check(fastnorm.normalize_images(given[2], MEAN[0], STD[0], layout=layout), exact[2])
        last = fastnorm.normalize_images(
            given, MEAN[0], STD[0], layout=layout, result_layout="NHWC"
        )
        check(last, np.moveaxis(exact, 1, 3))


def test_nested_lists_are_one_array():
    images = pixels((2, 4, 5, 3)) / 255
    for given in (images, images[0]):
        assert_same_bits(normalized(given.tolist()), normalized(given))


def test_statistics_on_the_scale_of_the_pixels():
    images = pixels((2, 4, 5, 3))
    y = fastnorm.normalize_images(images, MEAN[:3] * 255, STD[:3] * 255, max_value=1)
    check(y, exact_images(images))


def test_one_mean_serves_many_channels_that_stay_in_place():
    bands = pixels((13, 4, 5))
    check(fastnorm.normalize_images(bands, 0.5, 0.25, layout="NCHW"), wide(bands) * 4 / 255 - 2)


def test_a_result_over_its_images():
    images = noise((2, 3, 3, 3))
    expected = normalized(images)
    assert_same_bits(normalized(images, out=images), expected)


def test_statistics_that_are_zero_or_beyond_float32():
    image = pixels((4, 30, 3))
    y = fastnorm.normalize_images(image, [0, 0, 1e40], [1, 0, 1e39])
    check(
        y, np.stack([wide(image[..., 0]) / 255, wide(image[..., 1]) / 255, np.full((4, 30), -10)])
    )
    assert fastnorm.normalize_images(image[:0], 0, 1).shape == (3, 0, 30)


IMAGE = pixels((4, 5, 3))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"images": IMAGE[0, 0]}, ValueError, "images must be an image of 2 or 3 axes"),
        ({"images": [IMAGE[None]]}, ValueError, "images must be an image of 2 or 3 axes"),
        ({"images": [IMAGE, IMAGE[0]]}, ValueError, "each image must have shape"),
        ({"images": pixels((64, 28, 28))}, ValueError, r"28 channels.*images\[..., None\]"),
        ({"images": pixels((3, 4, 5))}, ValueError, "5 channels.*layout='NCHW'"),
        ({"mean": [123.7, 116.3, 103.5]}, ValueError, "mean of .* pass max_value=1"),
        ({"std": 255}, ValueError, "std of .* pass max_value=1"),
        ({"images": [IMAGE.astype("u2")] * 2, "mean": 2048}, ValueError, "pass max_value=1"),
        ({"images": []}, ValueError, "empty list"),
        ({"images": [IMAGE, IMAGE[1:]]}, ValueError, "each image must have shape"),
        ({"images": [IMAGE, IMAGE / 2]}, TypeError, "images must have one type"),
        ({"images": np.stack([IMAGE] * 2).astype(int)}, ValueError, "max_value must be given"),
        ({"max_value": 0}, ValueError, "max_value must be positive"),
        ({"mean": [1, 2]}, ValueError, r"mean must have shape \(3,\)"),
        ({"std": None}, TypeError, "std must be an array"),
        ({"result_layout": "CHW"}, ValueError, "result_layout must be one of"),
        ({"result_layout": "NHWC"}, ValueError, "out must have shape"),
        ({"dtype": np.float64}, TypeError, "out must have the result's type"),
    ],
)
def test_bad_images(changes, error, message):
    out = np.full((2, 3, 4, 5), 7, np.float32)
    with pytest.raises(error, match=message):
        fastnorm.normalize_images(**{"images": [IMAGE] * 2, "mean": 0, "std": 1} | changes, out=out)
    assert (out == 7).all()


@pytest.mark.parametrize("function", [fastnorm.standardize, fastnorm.unstandardize])
def test_statistics_must_broadcast(function):
    out = np.full((2, 3), 7.0)
    with pytest.raises(ValueError, match=r"std must have shape \(2, 3\), or broadcast to it"):
        function(np.ones((2, 3)), 0, [1, 2], out=out)
    assert (out == 7).all()
