"""`--class-weights balanced`: each class counts as much in the loss as any other."""

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._model.manifest import Manifest


def balanced_weights(manifest: Manifest) -> NDArray[np.float32]:
    """One for each class, from `train`. Over its examples or pixels they average 1.

    With several labels each class is a question of its own, so there are two rows: the weights
    of a class's absence, and of its presence.
    """
    train = manifest.splits["train"]
    if manifest.schema.task == "segment":
        return _balanced(np.array(manifest.annotations["pixels"]["train"]))
    counts = np.array(train.class_counts)
    if manifest.schema.task == "multilabel":
        return _balanced(np.stack([train.examples - counts, counts]))
    return _balanced(counts)


def _balanced(counts: NDArray[np.int64]) -> NDArray[np.float32]:
    """Along the first axis. What `train` lacks cannot be learnt, so it is not stressed."""
    share = counts.sum(axis=0) / np.count_nonzero(counts, axis=0)
    return np.where(counts > 0, share / np.maximum(counts, 1), 1).astype(np.float32)
