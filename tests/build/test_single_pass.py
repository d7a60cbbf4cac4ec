"""Each input is read once, and splits are decided afterwards."""

import os
import re
import shutil
from collections import Counter

import shardwright as sw
from building import photos, sizes_of
from store_servers import serving, upload
from user_steps import halves


def test_shares_are_exact_after_images_that_fail_in_decoding(data, tmp_path):
    source = shutil.copytree(data / "flowers", tmp_path / "in", copy_function=os.symlink)
    index = sw.build(source, tmp_path / "whole", size=16).index
    cut = index[index["split"] == "test"]["id"][:20].tolist()
    for file in map(source.joinpath, cut):
        whole = file.read_bytes()
        file.unlink()
        file.write_bytes(whole[: len(whole) * 2 // 3])
    dataset = sw.build(source, tmp_path / "out", size=16)
    assert sorted(dataset.rejects["id"]) == sorted(cut)
    assert sizes_of(dataset) == {"train": 464, "validation": 58, "test": 58}


def test_a_store_sees_one_read_of_each_image(tmp_path):
    folder = photos(tmp_path / "in", cats=10, dogs=10)
    with serving("s3") as front:
        source = upload(folder, f"{front.new_bucket()}/in")
        for name, steps in (("plain", []), ("tiled", [halves])):
            front.log.clear()
            sw.build(source, tmp_path / name, size=8, steps=steps)
            reads = Counter(re.findall(r"^GET /[^/]+/in/(\S+\.jpg)", "\n".join(front.log), re.M))
            assert reads == {str(file.relative_to(folder)): 1 for file in folder.glob("*/*")}
