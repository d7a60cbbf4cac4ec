"""A Beam pipeline of your own, made of Shardwright's transforms and Beam's TFRecord sink.

    python examples/custom_pipeline.py PHOTOS OUT [--size 224] [Beam options]

PHOTOS has a folder for each class. OUT gets TFRecord files for each split, `classes.txt` and
`rejects.jsonl`.
"""

import argparse
import json
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import shardwright_transforms as swt

SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}
KEYS = ["image", "label", "label_one_hot", "source_id", "brightness"]


def measure_brightness(row: dict[str, Any]) -> dict[str, Any]:
    """The step of our own: one more feature, and one more reason to leave an image out."""
    brightness = row["image"].mean() / 255
    if brightness < 0.02:
        raise swt.BadInput("too-dark", f"its mean brightness is {brightness:.1%}")
    return row | {"brightness": brightness}


def add_steps(pipeline: beam.Pipeline, photos: str, out: str, size: int) -> None:
    files = pipeline | swt.ListImages(photos)
    classes = files | swt.FindClasses()
    images = (
        files
        | swt.OneHot(classes)
        | swt.AssignSplits(SHARES, seed=0)  # while the rows are still small
        | swt.ReadImages()
        | swt.DecodeImages()
        | swt.ResizeImages(size, fit="crop")
        | swt.MapRows(measure_brightness)
        | swt.EncodeImages("jpeg")
    )
    rejects = [images.rejects]
    for split in SHARES:
        examples = (
            images.rows
            | f"Only {split}" >> beam.Filter(lambda row, name: row["split"] == name, split)
            | f"Serialize {split}" >> swt.ToExamples(KEYS)
        )
        rejects.append(examples.rejects)
        _ = examples.rows | f"Write {split}" >> beam.io.WriteToTFRecord(
            f"{out}/{split}", file_name_suffix=".tfrecord"
        )
    _ = (
        classes
        | beam.Map("\n".join)
        | "Write classes" >> beam.io.WriteToText(f"{out}/classes.txt", shard_name_template="")
    )
    _ = (
        rejects
        | beam.Flatten()
        | beam.Map(lambda reject: json.dumps(reject._asdict()))
        | "Write rejects" >> beam.io.WriteToText(f"{out}/rejects.jsonl", shard_name_template="")
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("photos")
    parser.add_argument("out")
    parser.add_argument("--size", type=int, default=224)
    args, rest = parser.parse_known_args(argv)
    options = PipelineOptions(rest)
    # Beam's default runner first tries to download another, so name the local one.
    runner = options.view_as(StandardOptions).runner or FnApiRunner()
    with beam.Pipeline(runner, options) as pipeline:
        add_steps(pipeline, args.photos, args.out, args.size)


if __name__ == "__main__":
    main()
