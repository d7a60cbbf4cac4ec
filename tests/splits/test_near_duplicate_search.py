"""Signatures, and the search among them, without a build."""

import csv
import gzip
import hashlib
import io
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from building import picture
from promises.released_sources import noise
from shardwright_transforms._images import ImageOptions, convert, signatures
from shardwright_transforms._model.hashing import fingerprint
from shardwright_transforms._model.references import References
from shardwright_transforms._runtime.flow import Bucket, Router, Totals
from shardwright_transforms._runtime.scratch import Scratch
from shardwright_transforms._splitting.near_duplicates import search
from shardwright_transforms._splitting.near_duplicates.sets import Components, Links, choose_sets


def saved(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def signed(files, **options):
    options = ImageOptions(thumbnail=True, **{"encoding": "original"} | options)
    return signatures([convert(each, options).thumbnail for each in files])


def sets_of(found, buckets=1):
    """For the signatures of distinct inputs: each one's set or 0, and whether it is in a crowd."""
    scratch, totals, pieces = Scratch("", None, 1), Totals(), defaultdict(list)
    marks = [fingerprint(b"%d" % n) for n in range(len(found))]
    rows, router = References.of(len(found), signature=found, fingerprint=marks), Router(scratch)
    routed = [each for r in search.route_signatures(rows, range(buckets)) for each in router.add(r)]
    for number, piece in (*routed, *router.flush()):
        pieces[number].append(piece)
    for bucket in pieces.items():
        for tally in search.search(Bucket(*bucket), scratch, range(buckets)):
            totals.add(tally.value)
    return choose_sets(totals, scratch).find(search.signature_hashes(rows))


def files_in(folder, pattern="*.jpg"):
    return [path.read_bytes() for path in sorted(folder.rglob(pattern))]


@pytest.mark.parametrize("size", [None, (224, 224), (8, 8)])
def test_real_pairs_are_found_at_any_size_and_look_alikes_are_not(data, size):
    pairs = list(csv.DictReader((data / "near-duplicates/pairs.csv").read_text().splitlines()))
    names = sorted({pair[end] for pair in pairs for end in ("first", "second")})
    files = [(data / "near-duplicates/photos" / name).read_bytes() for name in names]
    found = signed(files, size=size, fit="crop", encoding="jpeg")
    sets = dict(zip(names, sets_of(found)[0], strict=True))
    verdicts = Counter(p["verdict"] for p in pairs if sets[p["first"]] == sets[p["second"]] != 0)
    assert verdicts == {"same": 19, "same scene": 5}


@pytest.mark.parametrize("every", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_edited_flowers_are_found_with_any_number_of_buckets(data, every):
    originals = list(dict.fromkeys(files_in(data / "flowers")))[::every]
    found = []
    for file in originals:
        image = Image.open(io.BytesIO(file)).convert("RGB")
        half, brighter = image.reduce(2), ImageEnhance.Brightness(image).enhance(1.2)
        edits = map(saved, (half, image.convert("L"), brighter, ImageOps.mirror(image)))
        found += signed([file, saved(image, quality=30), *edits])
    sets, crowded = sets_of(found)
    by_flower = sets.reshape(-1, 6)
    assert (by_flower == by_flower[:, :1]).all()
    assert len(set(by_flower[:, 0]) - {0}) == len(originals)
    assert not crowded.any()
    for buckets in (7, 401):  # the larger number is routed in another way
        assert (sets_of(found, buckets)[0] == sets).all()


def test_a_signature_is_the_same_everywhere_and_in_every_release():
    [found] = signed([saved(Image.fromarray(noise("signature", 40, 50, 3)), "PNG")])
    assert hashlib.sha256(found).hexdigest()[:16] == "5255ba9367ec340a"


def test_the_options_and_the_kind_of_file_hardly_matter():
    image = Image.fromarray(noise("options", 20, 30, 3)).resize((180, 120))
    turned = Image.Exif()
    turned[0x0112] = 6
    deep = Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 9)
    hidden = np.dstack([noise("hidden", 120, 180, 3), np.zeros((120, 180), np.uint8)])
    ours = [
        *signed([saved(image)], size=(64, 64), fit="pad", encoding="jpeg"),
        *signed([saved(image)], size=(8, 8), channels=1, encoding="raw"),
        *signed([saved(image.rotate(90, expand=True), exif=turned), saved(image, "GIF")]),
        *signed([saved(image, "PNG")], channels=4),
        *signed([saved(deep, "PNG")], depth=16, channels=1, encoding="png"),
        *signed([saved(deep, "PNG")], depth="float", channels=1, encoding="raw"),
    ]
    sets, _ = sets_of(ours + signed(map(picture, range(20))))
    assert sets.tolist() == [sets[0]] * len(ours) + [0] * 20 and sets[0]
    assert signed([saved(Image.fromarray(hidden), "PNG")], channels=4) == [None]


def test_blank_plain_and_tiny_pictures_have_no_signature():
    dark = Image.fromarray(noise("dark", 64, 64) % 3)
    tiny = Image.fromarray(noise("tiny", 8, 8))
    images = [Image.new("RGB", (32, 32), "red"), dark, Image.linear_gradient("L"), tiny]
    assert signed([saved(image, "PNG") for image in images]) == [None] * 4


def test_simple_pictures_are_not_alike_by_chance():
    sets, crowded = sets_of(signed(map(picture, range(1000))))
    assert not sets.any() and not crowded.any()


@pytest.mark.parametrize("name", ["roboflow", "voc", "digits"])
def test_pictures_that_all_look_alike_make_only_small_sets(data, name):
    if name == "digits":
        raw = gzip.decompress(next((data / "mnist").glob("t10k-images*")).read_bytes())
        digits = np.frombuffer(raw, np.uint8, 3000 * 784, 16).reshape(-1, 28, 28, 1)
        found = signed(digits, channels=1, encoding="raw")
    else:
        found = signed(files_in(data / "annotated" / name), size=(64, 64), encoding="raw")
    sets, crowded = sets_of(found)
    assert max(Counter(sets[sets != 0]).values(), default=0) <= 8
    assert (crowded.mean() > 0.5) == (name != "voc")  # blood smears differ as photos do
    assert (sets_of(found, 3)[0] == sets).all()
    if name == "roboflow":  # other positions on one board are no copies
        assert np.count_nonzero(sets) <= 2


def test_equal_signatures_are_a_set_unless_they_are_most_of_the_source():
    first, *others = signed(map(picture, range(200)))
    assert np.count_nonzero(sets_of([first] * 10 + others)[0]) == 10
    sets, crowded = sets_of([first] * 20_000 + others)
    assert not sets.any() and crowded.sum() == 20_000


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 20), st.integers(0, 3)), min_size=1))
def test_links_are_transitive_and_can_be_reduced(pairs):
    firsts, seconds, levels = np.array(pairs).T
    hashes = np.arange(1, 21, dtype=np.uint64)
    whole = Components.of([Links(hashes[firsts - 1], hashes[seconds - 1], levels)], hashes)
    for level, roots in enumerate(Components.of([whole.links()], hashes).roots):
        reaches = np.eye(20)
        for first, second, _ in (pair for pair in pairs if pair[2] >= level):
            reaches[first - 1, second - 1] = reaches[second - 1, first - 1] = 1
        assert (roots == (np.linalg.matrix_power(reaches, 20) > 0).argmax(axis=1)).all()
