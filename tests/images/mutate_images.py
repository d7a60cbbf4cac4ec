"""Damage small files of every format, and print how often each outcome came.

It runs in a process of its own, so that the test sees all that the C libraries print.
"""

import json
import random
import sys
import zlib
from collections import Counter
from importlib.util import find_spec

import numpy as np
from PIL import Image

from images.image_samples import exif, saved, scene, tiff_file
from shardwright_transforms._errors import BadInput
from shardwright_transforms._images import ImageOptions, convert

OPTIONS = [
    ImageOptions(encoding="raw", max_pixels=10**6),
    ImageOptions(encoding="raw", max_pixels=10**6, size=(8, 8), fit="crop", channels=1),
    ImageOptions(encoding="raw", max_pixels=10**6, size=(9, 7), fit="pad", channels=4),
]


def samples():
    image = Image.fromarray(scene(40, 48, noise=10))
    yield saved(image, "jpeg", exif=exif(6))
    yield saved(image, "jpeg", progressive=True)
    yield saved(image, "jpeg", restart_marker_blocks=2)[:-2] + b"junk before the end\xff\xd9"
    yield saved(image.convert("CMYK"), "jpeg")
    yield saved(image.convert("P"), "png", transparency=3, exif=exif(3))
    yield saved(image.convert("L"), "png", transparency=3)
    yield saved(image, "png")
    yield saved(image.convert("P"), "bmp")
    yield saved(image.convert("P"), "gif", transparency=3)
    for compression in ("raw", "tiff_lzw", "jpeg"):
        yield saved(image, "tiff", compression=compression)
    yield saved(image.convert("1"), "tiff", compression="group4")
    yield tiff_file(np.asarray(image)[:8] / 255, planar=True)
    yield saved(image, "webp", exif=exif(6))
    yield saved(image, "avif")
    if find_spec("pillow_heif"):
        yield saved(image, "heic")


def mutate(file, generator):
    result = bytearray(file)
    for _ in range(generator.choice([1, 1, 2, 5])):
        # Headers are at either end, and most of the ways to go wrong are in them.
        reach = min(len(result), generator.choice([40, 250, len(result)]))
        at = generator.randrange(reach)
        at = len(result) - 1 - at if generator.random() < 0.25 else at
        removed, added = generator.choice([(1, 1)] * 6 + [(4, 4), (9, 0), (0, 5)])
        result[at : at + removed] = generator.choice([generator.randbytes(added), bytes(added)])
    if result.startswith(b"\x89PNG"):
        mend_checksums(result)
    return bytes(result)


def mend_checksums(png):
    start = 8
    while (end := start + 8 + int.from_bytes(png[start : start + 4])) + 4 <= len(png):
        png[end : end + 4] = zlib.crc32(png[start + 4 : end]).to_bytes(4)
        start = end + 4


def main(rounds):
    generator, outcomes = random.Random(0), Counter()
    for file in samples():
        for _ in range(rounds):
            options = generator.choice(OPTIONS)
            try:
                result = convert(mutate(file, generator), options)
            except BadInput as error:
                outcomes[error.reason] += 1
            else:
                assert len(result.data) == result.height * result.width * options.channels
                outcomes["picture"] += 1
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]))
