"""Read the first batch of each split: python examples/read_dataset.py DATASET"""

import sys

import shardwright as sw


def main(path: str) -> None:
    dataset = sw.open(path)
    # Images that kept their own sizes need one size to share a batch.
    varying = any(feature.image and None in feature.shape for feature in dataset.schema.inputs)
    for name, split in dataset.splits.items():
        batches = sw.load(dataset, name, batch_size=32, size=224 if varying else None, as_dict=True)
        first = next(iter(batches))
        shapes = ", ".join(f"{key} {tuple(value.shape)}" for key, value in first.items())
        print(f"{name}: {split.examples:,} examples; the first batch has {shapes}")


if __name__ == "__main__":
    main(sys.argv[1])
