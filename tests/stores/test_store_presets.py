"""A preset's folder on an object store."""

import json

from shardwright._training.presets import open_preset
from shardwright_transforms import _storage as storage


def test_a_preset_is_copied_without_its_code(bucket):
    config = {"model_type": "vit", "image_size": 96, "patch_size": 16}
    files = {"config.json": json.dumps(config).encode(), "model.safetensors": b"weights"}
    for name, content in (files | {"modeling.py": b"code", "pytorch_model.bin": b"code"}).items():
        storage.write(storage.join(bucket, "preset", name), content)
    preset = open_preset(storage.join(bucket, "preset"))
    folder = preset.files.with_weights
    assert preset.own_size == (96, 96)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == files
    del preset
    assert not folder.exists()
