"""`shardwright train`."""

import argparse

from shardwright_transforms import _storage as storage

from .._console.terminal import plain, say, say_json


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="A dataset, or one version.")
    add("--out", required=True, metavar="RUN", help="A new folder, or a run to resume.")
    add(
        "--version",
        metavar="N",
        help="The dataset's version, by number or tag. Default: the newest.",
    )
    add("--fold", type=int, metavar="N", help="Validate on this fold, and train on the others.")
    add("--validate", action="store_true", help="Read and decode every record first.")
    add("--json", action="store_true", help="Print metrics.json instead of a summary.")

    add = parser.add_argument_group("Model").add_argument
    add(
        "--model",
        metavar="NAME",
        help="A KerasHub preset, such as hf://timm/resnet18.a1_in1k or a folder; a Keras "
        "application; or package.module:function.",
    )
    add("--freeze", action="store_true", help="Train only the head of a pretrained model.")
    add("--weights", metavar="imagenet|FILE", help="An application's first weights.")
    add("--size", metavar="N|HxW", help="Resize images as they are read.")
    add("--augment", metavar="auto|none|shift|flip", help="Random changes to training images.")

    add = parser.add_argument_group("Optimisation").add_argument
    add(
        "--steps",
        type=int,
        metavar="N",
        help="Default: 10 epochs; at least 1,000, or 500 for masks.",
    )
    add("--epochs", type=float, metavar="N", help="The length in passes over train instead.")
    add(
        "--batch-size",
        type=int,
        metavar="N",
        help="Over all devices. Default: 32 or 128; 2 to 32 for masks.",
    )
    add("--learning-rate", type=float, metavar="RATE", help="The highest rate. Default: 0.003.")
    add("--class-weights", metavar="balanced", help="Make rare classes count as much as others.")
    add("--seed", type=int, metavar="N", help="Of weights, order and augmentation. Default: 0.")
    add("--schedule", metavar="cosine|step|constant", help="Of the rate. Default: cosine.")
    add("--decay-factor", type=float, metavar="F", help="Step decay's factor. Default: 0.1.")
    add("--decay-epochs", type=float, metavar="N", help="Its period. Default: a third of the run.")

    add = parser.add_argument_group("Evaluation and checkpoints").add_argument
    add("--eval-every", type=int, metavar="N", help="Steps. Default: a twentieth of the run.")
    add("--eval-train", action="store_true", help="Evaluate train as well as validation.")
    add("--checkpoint-every", type=int, metavar="N", help="Steps. Default: 1,000 at most.")

    add = parser.add_argument_group("Devices").add_argument
    add("--require-gpu", action="store_true", help="Fail when there is no GPU.")
    add("--precision", metavar="NAME", help="auto, float32, mixed_float16 or mixed_bfloat16.")


def run(args: argparse.Namespace) -> int:
    from .._reading.dataset import as_path
    from .._training import train
    from .._training.run_folder import PAGE, RunFolder
    from .run_summary import summary

    options = {name: value for name, value in vars(args).items() if value is not None}
    as_json = options.pop("json")
    metrics = train(**options)
    if as_json:
        say_json(metrics)
    else:
        say("\n".join(summary(metrics)))
        say(f"The model, metrics and pictures are in {plain(args.out)}.")
        if RunFolder(as_path(args.out)).has(PAGE):
            say(f"Its curves and worst mistakes are in {plain(storage.join(args.out, PAGE))}.")
    return 0
