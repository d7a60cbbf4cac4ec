"""Model Garden's own decoders, on our shards."""

import numpy as np
import pytest
from pycocotools.coco import COCO

import shardwright as sw
from model_garden import dataloader, stored_records


def decoded_objects(dataset, **options):
    decoder = dataloader("tf_example_decoder").TfExampleDecoder(**options)
    examples = stored_records(dataset).map(decoder.decode).as_numpy_iterator()
    return {int(each["source_id"]): each for each in examples}


def test_the_detection_decoder_reads_boxes_and_masks(detection):
    # Each object's class, whether it is a crowd, and its top, left, bottom and right.
    expected = {
        11: [(1, False, 20, 8, 36, 32), (2, True, 24, 40, 44, 56)],
        12: [(1, False, 32, 48, 40, 64)],
        13: [],
        14: [(1, False, 16, 0, 48, 64)],
    }
    found = decoded_objects(detection, include_mask=True)
    assert set(found) == set(expected)
    pixels = {int(each["image_id"]): each["image"] for each in detection.records("train")}
    for image, objects in expected.items():
        example, columns = found[image], np.array(objects, int).reshape(-1, 6)
        masks = np.zeros((len(objects), 64, 64))
        for mask, (top, left, bottom, right) in zip(masks, columns[:, 2:], strict=True):
            mask[top:bottom, left:right] = 1
        assert (example["height"], example["width"]) == (64, 64)
        assert np.array_equal(example["image"], pixels[image])
        assert example["groundtruth_classes"].tolist() == columns[:, 0].tolist()
        assert example["groundtruth_is_crowd"].tolist() == columns[:, 1].tolist()
        assert np.array_equal(example["groundtruth_boxes"] * 64, columns[:, 2:])
        assert np.array_equal(example["groundtruth_instance_masks"], masks)
        assert np.array_equal(example["groundtruth_area"], masks.sum(axis=(1, 2)))


def test_the_segmentation_decoder_and_parser_read_class_masks(segmentation):
    module = dataloader("segmentation_input")
    parse = module.Parser([64, 64]).parse_fn(is_training=False)
    examples = stored_records(segmentation).map(module.Decoder().decode).map(parse)
    found = dict(zip(segmentation.index["id"], examples.as_numpy_iterator(), strict=True))
    assert len(found) == 4
    for number in range(4):
        image, labels = found[f"images/{number}.png"]
        ids = np.full((64, 64), 255)
        ids[16:48] = 0
        ids[16:48, : 8 * (number + 1)] = 1
        ids[16:24, -8:] = 2 * (number == 3)
        assert image.shape == (64, 64, 3)
        assert np.array_equal(labels["masks"][..., 0], ids)
        assert np.array_equal(labels["valid_masks"][..., 0], ids != 255)


@pytest.mark.slow
def test_it_reads_from_real_coco_what_pycocotools_does(data, tmp_path):
    source = data / "annotated/coco"
    dataset = sw.build(source, tmp_path / "out", instance_masks=True, label_as_id=True, workers=1)
    found = decoded_objects(dataset, include_mask=True)
    coco = COCO(next(source.glob("*.json")))
    assert set(found) == set(coco.imgs)
    assert sum(len(each["groundtruth_classes"]) for each in found.values()) == 197
    for image, example in found.items():
        objects, size = coco.imgToAnns[image], [coco.imgs[image][n] for n in ("height", "width")]
        assert example["image"].shape == (*size, 3)
        for key, name in (("classes", "category_id"), ("is_crowd", "iscrowd")):
            assert example[f"groundtruth_{key}"].tolist() == [each[name] for each in objects]
        x, y, w, h = np.array([each["bbox"] for each in objects]).reshape(-1, 4).T
        corners = example["groundtruth_boxes"] * (size * 2)
        np.testing.assert_allclose(corners.T, [y, x, y + h, x + w], atol=0.02)
        areas = [each["area"] for each in objects]
        np.testing.assert_allclose(example["groundtruth_area"], areas, rtol=1e-3)
        for mask, each in zip(example["groundtruth_instance_masks"], objects, strict=True):
            assert np.array_equal(mask, coco.annToMask(each))
