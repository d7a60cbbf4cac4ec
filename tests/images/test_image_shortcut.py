"""The shortcut for small JPEGs gives what the general way gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from images.image_samples import comparable, rejection, saved, scene
from shardwright_transforms._images import ImageOptions, conversion, resize
from shardwright_transforms._images.jpeg_segments import read_header
from shardwright_transforms._images.shortcut import route_for

pytestmark = pytest.mark.skipif(resize.RESIZER != "cykooz", reason="it needs the SIMD resizer")
SIZES = st.tuples(st.integers(1, 90), st.integers(1, 90))


def the_general_way(file, options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conversion, "route_for", lambda *_: None)
        return comparable(file, options)


def noise(shape, seed, **how):
    pixels = np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)
    return saved(pixels, "jpeg", **how)


@given(
    shapes=st.lists(SIZES, min_size=1, max_size=3),
    size=SIZES,
    fit=st.sampled_from(["stretch", "crop", "pad", "inside"]),
    filter=st.sampled_from(["bilinear", "bicubic", "lanczos", "nearest"]),
    quality=st.sampled_from([40, 95, 100]),
    subsampling=st.sampled_from([0, 1, 2]),
    progressive=st.booleans(),
)
def test_routes_used_in_turn_give_the_same_bytes(
    shapes, size, fit, filter, quality, subsampling, progressive
):
    options = ImageOptions(size, fit, filter, quality=quality)
    how = {"subsampling": subsampling, "progressive": progressive}
    files = [noise(shape, seed, **how) for seed, shape in enumerate(shapes * 2)]
    assert [comparable(f, options) for f in files] == [the_general_way(f, options) for f in files]


def test_real_photos_take_it_and_give_the_same_bytes(data):
    options = ImageOptions((224, 224))
    files = [path.read_bytes() for path in sorted((data / "flowers").glob("*/*.jpg"))[::4]]
    assert sum(route_for(read_header(file), options) is not None for file in files) > 140
    assert [comparable(f, options) for f in files] == [the_general_way(f, options) for f in files]


def test_a_route_outlives_the_growth_of_its_threads_buffer():
    options, small = ImageOptions((600, 600)), noise((40, 50), 0)
    first = comparable(small, options)
    comparable(noise((1500, 1600), 1), options)
    assert comparable(small, options) == first == the_general_way(small, options)


def test_a_flawed_file_with_a_known_header_is_still_judged():
    file, how = saved(scene(noise=30), "jpeg"), {"size": (32, 32)}
    whole = comparable(file, ImageOptions(**how))
    assert route_for(read_header(file), ImageOptions(**how))
    assert rejection(file[: len(file) * 3 // 4], **how).reason == "truncated"
    assert rejection(file, max_pixels=100, **how).reason == "too-large"
    assert comparable(file[:-2] + bytes(40) + file[-2:], ImageOptions(**how)) == whole
