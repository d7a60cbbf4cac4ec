"""The size and the batch size for masks, where every pixel is a label and costs as one."""

import math

from shardwright_transforms._versions import Version

from .._reading.splits import median_size

_SIDE = 256  # images that kept a larger size are shrunk to this square's area
_BATCH_PIXELS = 4 * _SIDE**2
_MANY_EXAMPLES = 1000


def mask_size(version: Version) -> tuple[int, int] | None:
    """What to resize to, or None if the images are stored at one size."""
    if None not in version.manifest.schema.inputs[0].shape:
        return None
    height, width = median_size(version, "train") or (_SIDE, _SIDE)
    scale = min(1, _SIDE / math.sqrt(height * width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def mask_batch_size(pixels: int, examples: int) -> int:
    """A power of two that makes a step cost about the same, whatever an image's pixels are."""
    # Many examples are varied, and batch normalisation needs to see more of them at once.
    budget = _BATCH_PIXELS * (4 if examples >= _MANY_EXAMPLES else 1)
    return 1 << min(5, max(1, round(math.log2(budget / pixels))))
