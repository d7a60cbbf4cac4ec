"""Steps that the tests of masks use."""

import shardwright as sw


@sw.step
def halves(row):
    """The right half is mirrored, and class 3 joins class 2."""
    image, mask = row["image"], row["mask"]
    if mask is None:
        return row
    mask[mask == 3] = 2
    return [
        {"image": image[:, :16], "mask": mask[:, :16]},
        {"image": image[:, :15:-1], "mask": mask[:, :15:-1, 0]},
    ]


@sw.step(resized=True)
def without_top_row(row):
    if row["mask"] is not None:
        row["mask"][0] = 255
    return row


@sw.step
def crops_only_the_image(row):
    return row | {"image": row["image"][2:]}


@sw.step
def flips_only_the_image(row):
    return row | {"image": row["image"][:, ::-1]}


@sw.step
def invents_a_class(row):
    return row | {"mask": row["mask"] + 4}
