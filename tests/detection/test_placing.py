"""What is mended, what is dropped, and which classes there are."""

import json
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import shardwright as sw
from shardwright_transforms._images import Geometry, ImageOptions
from shardwright_transforms._model.labels import label_text
from shardwright_transforms._model.objects import masks
from shardwright_transforms._model.objects.columns import ANNOTATION, CORNERS
from shardwright_transforms._model.objects.identity import annotation_hashes, labels_of
from shardwright_transforms._model.objects.placing import Placer
from shardwright_transforms._model.source import Layout
from shardwright_transforms._splitting.classes import choose_classes
from shardwright_transforms._splitting.objects import ObjectCounts, check_objects, object_doubts

PLAIN = Geometry.of(100, 200, 1, ImageOptions())


def thing(*corners, name="cat", **more):
    return dict(zip(CORNERS, corners, strict=True), name=name, **more)


def place(*objects, geometry=PLAIN, placer=Placer(), **about):  # noqa: B008
    annotations = pa.array([{"objects": objects, **about}], ANNOTATION)
    return placer.place(annotations, [geometry])


def outcome(*objects, **options):
    """The boxes in stored pixels, and the reasons that are listed."""
    placed = place(*objects, **options).placed[0].as_py()
    scale = (placed["width"], placed["height"]) * 2
    boxes = [[each[corner] for corner in CORNERS] for each in placed["objects"]]
    notes = [f"{note['action']} {note['reason']}" for note in placed["notes"]]
    return (np.reshape(boxes, (-1, 4)) * scale).round(2).tolist(), notes


@pytest.mark.parametrize(
    ("given", "box", "notes"),
    [
        (thing(10, 20, 30, 40), [10, 20, 30, 40], []),
        (thing(0, 0, 200.01, 100), [0, 0, 200, 100], []),
        (thing(-5, 20, 230, 40), [0, 20, 200, 40], ["mended clipped"]),
        (thing(30, 40, 10, 20), [10, 20, 30, 40], ["mended swapped"]),
        (thing(230, 20, 10, 40), [10, 20, 200, 40], ["mended clipped", "mended swapped"]),
        (thing(10, 20, 10, 40), None, ["dropped no-area"]),
        (thing(250, 20, 200, 40), None, ["dropped outside"]),
        (thing(10, float("nan"), 30, 40), None, ["dropped not-a-number"]),
        (thing(10, None, float("inf"), 40), None, ["dropped not-a-number"]),
        (thing(0.1, 0.2, 0.3, 0.4), None, ["dropped within-a-pixel"]),
        (thing(10, 20, 30, 40, name=""), None, ["dropped no-class"]),
        ({"reason": "bad-line", "detail": "mend it"}, None, ["dropped bad-line"]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_bad_box_is_mended_or_dropped_and_listed(given, box, notes):
    assert outcome(given) == ([box] if box else [], notes)


def test_a_note_names_the_object_and_its_corners():
    placed = place(
        thing(1, 2, 3, 4), thing(5, 5, 250, 9), thing(1, 1, 1, 1, place="a.txt:7")
    ).placed
    assert [list(note.values()) for note in placed[0].as_py()["notes"]] == [
        [
            "2",
            "cat",
            "mended",
            "clipped",
            "the box (5, 5, 250, 9) went past the edge of the 200x100 image",
        ],
        ["a.txt:7", "cat", "dropped", "no-area", "the box (1, 1, 1, 1) has no area"],
    ]


def test_a_crop_cuts_and_drops_and_an_area_keeps_its_share():
    geometry = Geometry.of(100, 200, 1, ImageOptions((50, 50), "crop"))
    objects = thing(0, 0, 50, 50), thing(30, 0, 70, 40, area=800)
    notes = ["dropped cropped-away", "mended cropped"]
    assert outcome(*objects, geometry=geometry) == ([[0, 0, 10, 20]], notes)
    [kept] = place(*objects, geometry=geometry).placed[0].as_py()["objects"]
    assert kept["area"] == pytest.approx(100)


def test_a_declared_size_is_scaled_or_refused():
    box = thing(20, 40, 60, 80)
    assert outcome(box, height=0, width=0) == ([[20, 40, 60, 80]], [])
    assert outcome(box, height=200, width=400) == ([[10, 20, 30, 40]], ["mended scaled"])
    refused = place(box, height=200, width=100)
    assert refused.placed.null_count == 1
    assert "is for 100x200 pixels, and the image has 200x100" in refused.mismatches[0]
    assert place(height=200, width=100).mismatches == [None]
    assert place(thing(0, 0, 1, 1), height=200, width=100, relative=True).mismatches == [None]


@pytest.mark.parametrize(
    ("orientation", "declared", "frame", "box", "assumed"),
    [
        (6, (100, 200), None, [10, 20, 30, 40], False),
        (6, (200, 100), None, [160, 10, 180, 30], False),
        (6, (0, 0), None, [10, 20, 30, 40], True),
        (6, (0, 0), "stored", [160, 10, 180, 30], False),
        (6, (200, 100), "upright", [10, 20, 30, 40], False),
        (3, (100, 200), None, [10, 20, 30, 40], True),
        (3, (100, 200), "stored", [170, 60, 190, 80], False),
        (1, (100, 200), "stored", [10, 20, 30, 40], False),
    ],
)
def test_the_frame_of_a_rotated_photo(orientation, declared, frame, box, assumed):
    options = {"geometry": Geometry.of(100, 200, orientation, ImageOptions())}
    options |= {"placer": Placer(frame), "height": declared[0], "width": declared[1]}
    assert outcome(thing(10, 20, 30, 40), **options) == ([box], [])
    assert place(thing(10, 20, 30, 40), **options).placed[0]["assumed_upright"].as_py() == assumed


def test_options_for_classes_drop_objects():
    objects = [thing(1, 1, 9, 9, name=name) for name in ("cat", "dog", "ant")]
    placer = Placer(classes=("cat", "ant"), keep_classes=("cat", "dog"))
    notes = ["dropped unknown-class", "dropped not-kept"]
    assert outcome(*objects, placer=placer) == ([[1, 1, 9, 9]], notes)


@pytest.mark.parametrize(
    ("outline", "reason"),
    [
        (None, "no-outline"),
        ([], "no-outline"),
        ([[1, 2, 3, 4]], "no-outline"),
        ([[1, 2, 3, 4, 5]], "bad-outline"),
        ([[1, 2, 3, 4, 5, None]], "bad-outline"),
        ("text", "bad-outline"),
        ({"size": [100, 200], "counts": [5, 5]}, "bad-outline"),
        ({"size": [200, 100], "counts": [20000]}, "bad-outline"),
        ({"size": [100, 200], "counts": "0ooooo0"}, "bad-outline"),
        ({"size": [100, 200], "counts": "0o"}, "bad-outline"),
        ({"size": [100, 200], "counts": "55"}, "bad-outline"),
        ({"counts": [20000]}, "bad-outline"),
    ],
)
def test_an_object_without_a_usable_outline_has_its_box_as_mask(outline, reason):
    given = thing(10, 20, 30, 40, outline=None if outline is None else json.dumps(outline))
    placed, outlines, *_ = place(given, placer=Placer(masks=True))
    assert [note["reason"] for note in placed[0].as_py()["notes"]] == [reason]
    mask = masks.drawn(outlines[0][0].as_py(), PLAIN)
    assert mask.sum() == mask[20:40, 10:30].sum() == 400


def test_masks_say_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    with pytest.raises(sw.UsageError, match=r"shardwright\[masks\]"):
        masks.coco_masks()


def test_a_hash_follows_what_is_stored_and_not_the_line_numbers():
    one, two = thing(1, 2, 3, 4), thing(5, 6, 7, 8)
    edits = [
        {"xmax": 3.5},
        {"name": "dog"},
        {"crowd": True},
        {"difficult": True},
        {"outline": "[]"},
    ]
    lists = [[one, two], [two, one], [one], [], *([one | edit, two] for edit in edits)]
    annotations = [{"objects": each} for each in [*lists, [one | {"place": "line 9"}, two]]]
    *others, renumbered = annotation_hashes(pa.array(annotations, ANNOTATION)).tolist()
    assert len(set(others)) == len(others)
    assert renumbered == others[0]


def classes(listed=(), ids=None, seen=(), earlier=(), **options):
    layout = Layout("", (), "detect", listed, has_class_ids=bool(ids), class_ids=ids or {})
    return choose_classes(sw.Recipe(**options), layout, Counter(seen), earlier)


def test_classes_count_from_one():
    coco = ("dog", "cat"), {"dog": 1, "cat": 3}
    assert classes(seen=["dog", "cat"]) == ("background", "cat", "dog")
    assert classes(*coco, seen=["cat"]) == ("background", "dog", "cat")
    assert classes(*coco, keep_classes="cat") == ("background", "cat")
    assert classes(*coco, classes="background,cat,ant") == ("background", "cat", "ant")
    assert classes(*coco, label_as_id=True) == ("background", "dog", "(unused 2)", "cat")
    assert classes(seen=["2"], label_as_id=True) == ("background", "(unused 1)", "2")
    assert classes(("a", "b"), {"a": 0, "b": 1}, label_as_id=True) == ("a", "b")
    assert classes(seen=["ant"], earlier=("background", "cat")) == ("background", "cat", "ant")
    with pytest.raises(sw.DataError, match="class ids never change"):
        classes(earlier=("background", "cat"), classes="dog,cat")
    with pytest.raises(sw.DataError, match="gives the class 'cat' no number"):
        classes(seen=["cat"], label_as_id=True)


def test_annotations_that_were_misread_stop_or_warn():
    with pytest.raises(sw.DataError, match=r"No object is left.*pixels or fractions"):
        check_objects(ObjectCounts(read=3, dropped=Counter(outside=3)), False)
    with pytest.raises(sw.DataError, match="have only boxes"):
        check_objects(ObjectCounts(read=3, written=3, mended=Counter({"no-outline": 3})), True)
    [doubt] = object_doubts(ObjectCounts(read=9, written=6, dropped=Counter(outside=3)))
    assert doubt.startswith("3 of the 9 objects were dropped, most as outside.")
    assert not [*object_doubts(ObjectCounts(read=9, written=1, dropped=Counter({"not-kept": 8})))]


def test_a_block_without_images_or_objects_is_placed():
    for annotations, labels in (([], []), ([None, {"missing": True}], [None, "[]"])):
        placer, given = Placer(masks=True), pa.array(annotations, ANNOTATION)
        assert labels_of(placer.place(given, [PLAIN] * len(labels)).placed).to_pylist() == labels


def test_an_images_label_is_that_of_its_classes():
    names = ['b"', "é", "a\\", 'b"', "A"]
    placed = place(*(thing(1, 1, 9, 9, name=name) for name in names)).placed
    assert labels_of(placed).to_pylist() == [label_text(names)]
