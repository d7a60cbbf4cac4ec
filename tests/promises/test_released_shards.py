"""The same inputs and the same history give the shards that release b4900d6 wrote."""

import functools
import json
import os

import pytest

from promises import released_builds
from promises.released_builds import SCENARIOS, USE_CODECS, USE_REAL_DATA

RECORDED = json.loads(released_builds.RECORDED.read_text())
# Even a tiny build takes about a second, so the default run has only these. CI runs them all.
QUICK = {
    "image_history",
    "image_formats_and_modes",
    "png_files_named_jpg",
    "identical_jpegs_around_half",
    "duplicates_across_given_splits",
    "grouped_images",
    "added_unlabelled_split",
    "several_labels_in_names",
    "tensor_history",
    "manifest_history",
    "table_history_with_ids",
    "few_distinct_rows",
    "json_lines",
    "parquet_files",
    "data_frame",
    "resized_array_history",
    "ragged_arrays",
    "idx_files",
    "recipe_csv_pixels",
    "recipe_fixed_vectors",
    "recipe_raw_image",
}
NAMES = [
    pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in SCENARIOS
]

installed_libraries = functools.cache(released_builds.installed_libraries)


@pytest.fixture(scope="module", params=NAMES)
def versions(request):
    """Each version of one scenario: as it is built now, and as the release built it."""
    name = request.param
    may_skip = name in USE_CODECS and os.environ.get("CI") != "true"
    if may_skip and not installed_libraries().items() >= RECORDED["libraries"].items():
        pytest.skip(f"Recorded with {RECORDED['libraries']}, not {installed_libraries()}")
    data = request.getfixturevalue("data") if name in USE_REAL_DATA else None
    return list(zip(released_builds.run(name, data), RECORDED["builds"][name], strict=True))


def test_shards_classes_splits_and_changes_are_those_of_the_release(versions):
    for step, (built, released) in enumerate(versions):
        assert built | {"digest": None} == released | {"digest": None}, f"step {step}"


def test_digests_are_those_of_the_release(versions):
    """A refresh that finds the stored digest again publishes nothing, also after an upgrade."""
    if released_builds.temporary_folder_hash() != RECORDED["temporary_folder"]:
        pytest.skip("A digest covers the source's path, and the temporary folder is another here")
    for step, (built, released) in enumerate(versions):
        assert built["digest"] == released["digest"], f"step {step}"


def test_every_recorded_scenario_is_still_run():
    assert RECORDED["builds"].keys() == SCENARIOS.keys()
    assert SCENARIOS.keys() >= QUICK
