"""Results worked out by hand from each kernel's definition."""

import doctest
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from flopcount import kernels
from flopcount.core.errors import InputError
from flopcount.kernels import conversion, rate_distortion
from flopcount.kernels.padding import reflect_by_index
from tests.data.samples import pixels, planes

KEY = jax.random.key(1)


@pytest.mark.parametrize("module", [conversion, rate_distortion])
def test_the_examples_in_docstrings(module):
    runner = doctest.DocTestRunner()
    for name in set(kernels.__all__) & set(vars(module)):
        text = getattr(module, name).__doc__
        runner.run(doctest.DocTestParser().get_doctest(text, dict(vars(module)), name, None, 0))
    assert runner.tries
    assert not runner.failures


def test_cifar_decode():
    images = pixels(2, 32, 32, 3)
    assert_array_equal(kernels.cifar_decode(planes(images)), images)


def test_normalize():
    image = np.array([[[0, 51, 255]]], np.uint8)  # a single image needs no batch axis
    expected = [[[-1, 0, 2]]]
    assert_allclose(kernels.normalize(image, [0.5, 0.2, 0], 0.5), expected, atol=1e-6)
    assert_allclose(kernels.normalize(image / 255, [0.5, 0.2, 0], 0.5, 1), expected, atol=1e-6)


def test_augment_makes_every_shift_and_flip_equally_often():
    image = pixels(6, 7, 2)
    padded = np.pad(image, [(4, 4), (4, 4), (0, 0)])
    crops = [padded[y : y + 6, x : x + 7] for y in range(9) for x in range(9)]
    outcomes = {crop.tobytes() for crop in crops} | {crop[:, ::-1].tobytes() for crop in crops}
    results = kernels.augment(KEY, np.tile(image, (16_200, 1, 1, 1)), 0.5, 0.25)
    restored = np.rint((np.asarray(results) * 0.25 + 0.5) * 255).astype(np.uint8)
    seen, counts = np.unique(restored.reshape(16_200, -1), axis=0, return_counts=True)
    assert {each.tobytes() for each in seen} == outcomes
    assert 55 < counts.min() <= counts.max() < 145  # 100 each, with a deviation of 10


def test_augment_on_images_smaller_than_its_padding():
    results = kernels.augment(jax.random.PRNGKey(0), np.ones((500, 1, 1, 1), np.float32), 0, 1, 1)
    assert set(np.asarray(results).ravel()) == {0, 1}


def test_patches_come_from_anywhere_in_a_larger_image():
    grid = np.stack(np.mgrid[:80, :90], axis=-1).astype(np.uint8)
    patches = np.asarray(kernels.random_crop(KEY, np.tile(grid, (1500, 1, 1, 1)), (3, 5)))
    corners = patches[:, :1, :1]
    assert_array_equal(patches - corners, np.tile(grid[:3, :5], (1500, 1, 1, 1)))
    assert corners.min(axis=0).ravel().tolist() == [0, 0]
    assert corners.max(axis=0).ravel().tolist() == [77, 85]


def test_flips_are_fair_and_follow_the_key():
    images = np.tile(np.array([0, 1], np.uint8)[:, None], (4000, 1, 1, 1))
    first, again, other = (kernels.random_flip(k, images) for k in (KEY, KEY, jax.random.key(2)))
    assert abs(first[:, 0, 0].mean() - 0.5) < 0.03
    assert_array_equal(first, again)
    assert (first != other).any()


def test_gradients_flow_through_augment():
    images = jnp.ones((2, 6, 6, 1))
    total, gradient = jax.value_and_grad(lambda x: kernels.augment(KEY, x, 0, 1, 1).sum())(images)
    assert gradient.sum() == total > 0  # each pixel that was kept counts once


def test_one_hot_keeps_to_the_stated_classes():
    rows = kernels.one_hot(np.array([1, 44], np.uint8), 301)
    assert rows.shape == (2, 301)
    assert np.argwhere(rows).tolist() == [[0, 1], [1, 44]]


def test_padding_reflects_with_the_odd_pixel_last_and_crops_back():
    image = np.arange(5).reshape(1, 1, 5, 1) + np.zeros((1, 8, 1, 1), int)
    padded = kernels.pad_to_multiple(image, 8)
    assert padded.shape == (1, 8, 8, 1)
    assert padded[0, 0, :, 0].tolist() == [1, 0, 1, 2, 3, 4, 3, 2]
    assert_array_equal(kernels.crop_to(padded, (8, 5)), image)


def test_depth_is_scaled_before_it_is_cropped():
    depths = np.full((3, 32, 32), 0.7, np.float32)
    depths[0, 0, 0], depths[0, 2, 3] = 0.5, 0.6  # the nearest point is in the border
    depths[1, 9, 9] = 0.705
    vectors, usable = kernels.depth_minmax(depths)
    assert_allclose(vectors[0, :3], [0, 0.5, 0], atol=1e-5)
    assert usable.tolist() == [True, False, False]
    assert_array_equal(vectors[2], np.ones(784))


def test_psnr():
    dark, light = np.zeros((2, 4, 4, 1), np.uint8), np.zeros((2, 4, 4, 1), np.uint8)
    light[0] = 20  # 0 − 20 must not wrap around
    mse, decibels = kernels.psnr(dark, light, peak=200)
    assert_allclose([mse, decibels], [[400, 0], [20, math.inf]], rtol=1e-6)
    assert_allclose(kernels.mse_to_psnr(0.001), 30, rtol=1e-6)
    assert_allclose(kernels.psnr_to_mse(20, peak=200), 400, rtol=1e-6)


def test_gaussian_head():
    features = jnp.array([[5.0, 6, 7, 0, -200, 200]])
    mean, scale = kernels.gaussian_head(features)
    assert_allclose(mean, [[5, 6, 7]])
    assert_allclose(scale, [[1, 0, 200 + math.log(math.e - 1)]], rtol=1e-6)

    def bounded(x):
        return kernels.gaussian_head(x, "exp", min_scale=0.1, max_scale=10)[1]

    assert_allclose(bounded(features), [[1, 0.1, 10]], rtol=1e-6)
    assert_allclose(jax.grad(lambda x: bounded(x).sum())(features), [[0, 0, 0, 1, 0, 0]])


def test_softplus_inverse_does_not_overflow():
    values = jnp.array([1e-6, 1, 1e4])
    assert_allclose(jax.nn.softplus(kernels.softplus_inverse(values)), values, rtol=1e-5)


def test_reverse_water_filling():
    rate, distortion = kernels.gaussian_rate_distortion([0, 1, 4], [0.25, 2, 4], "sum")
    assert_allclose(rate, [math.log(4 * 16) / 2, math.log(2) / 2, 0], rtol=1e-6)
    assert_allclose(distortion, [0.5, 3, 5])


def test_xi_samples_with_large_exponents():
    c = jnp.array([100, 100 + math.log(3), 100 + math.log(2), 100])
    a = 100 + math.log(2)
    assert_allclose(kernels.xi_samples(jnp.array([9.0, 9, 1, 2]), c), [-1 - a, -1.5 - a], rtol=1e-6)


IMAGES = np.zeros((2, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.normalize(IMAGES.transpose(0, 3, 1, 2), [0, 0, 0], 1), "8 channels"),
        (lambda: kernels.augment(KEY, IMAGES[0], 0, 1), r"not \(8, 8, 3\)"),
        (lambda: kernels.random_crop(KEY, IMAGES, 9), "size is 9×9, and the images are only 8×8"),
        (lambda: kernels.random_crop(KEY, IMAGES, padding=-1), "padding must be"),
        (lambda: kernels.one_hot(np.zeros(2, int), 0), "classes must be"),
        (lambda: kernels.cifar_decode(IMAGES), "batch, 3072"),
        (lambda: kernels.pad_to_multiple(IMAGES, 0), "multiple must be"),
        (lambda: kernels.depth_minmax(IMAGES), "batch, 32, 32"),
        (lambda: kernels.psnr(IMAGES, IMAGES[:1]), "others"),
        (lambda: kernels.gaussian_head(np.zeros((2, 3))), "even length"),
        (lambda: kernels.gaussian_head(np.zeros((2, 4)), "softpuls"), "did you mean softplus"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("edges", [[(0, 0), (1, 2)], [(7, 8), (3, 0)]])
def test_a_gpus_padding_is_numpys(edges):
    images = np.arange(2 * 3 * 5 * 2).reshape(2, 3, 5, 2)
    expected = np.pad(images, [(0, 0), *edges, (0, 0)], "reflect")
    np.testing.assert_array_equal(reflect_by_index(jax.device_put(images), edges), expected)
