"""Train a small RetinaNet from KerasHub on a detection dataset.

    pip install --constraint constraints.txt '.[pretrained]'
    python examples/train_detector.py DATASET [--epochs 5] [--size 256] [--batch-size 8]

The weights start at random, so this shows how the parts fit together. For a detector that is of
use, take a pretrained image encoder from `keras_hub.models.Backbone.from_preset`, and train longer.
"""

import argparse

import keras
import keras_hub
import tensorflow as tf

import shardwright as sw

BOX_FORMAT = "yxyx"  # in pixels, as RetinaNet's anchors are


def small_retinanet(classes: int) -> keras.Model:
    encoder = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[7],
        stackwise_num_filters=[64, 64, 96, 128],
        stackwise_num_blocks=[1, 1, 1, 1],
        stackwise_num_strides=[1, 2, 2, 2],
        block_type="basic_block",
    )
    backbone = keras_hub.models.RetinaNetBackbone(encoder, min_level=3, max_level=5, use_p5=True)
    return keras_hub.models.RetinaNetObjectDetector(
        backbone, classes, bounding_box_format=BOX_FORMAT, pre_logits_num_conv_layers=1
    )


def for_retinanet(images, objects):
    """Add a row of padding, as it cannot take a batch in which no image has an object."""
    return images, {
        "boxes": tf.pad(objects["boxes"], [[0, 0], [0, 1], [0, 0]], constant_values=-1),
        "labels": tf.pad(objects["labels"], [[0, 0], [0, 1]], constant_values=-1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--size", type=int, default=256, help="A multiple of 32.")
    parser.add_argument("--batch-size", type=int, default=8)
    args = parser.parse_args()

    dataset = sw.open(args.dataset)
    batches = sw.load(
        dataset,
        "train",
        batch_size=args.batch_size,
        size=args.size,
        scale=True,
        box_format=BOX_FORMAT,
    )

    keras.utils.set_random_seed(0)
    model = small_retinanet(len(dataset.classes))  # with `background`, so that ids need no shift
    model.compile(optimizer=keras.optimizers.Adam(1e-4, global_clipnorm=10))
    model.fit(batches.map(for_retinanet), epochs=args.epochs, shuffle=False, verbose=2)


if __name__ == "__main__":
    main()
