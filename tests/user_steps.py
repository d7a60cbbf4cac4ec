"""Steps as a user would write them."""

import os

import shardwright as sw


@sw.step
def same(row):
    return row


@sw.step
def noted(row):
    with open(os.environ["STEP_LOG"], "a") as log:
        print(row.get("source_id", "row"), file=log)
    return row


@sw.step
def no_birds(row):
    return None if row["label"] == "birds" else row


@sw.step
def halves(row):
    image = row["image"]
    middle = image.shape[1] // 2
    return [row | {"image": image[:, :middle]}, row | {"image": image[:, middle:]}]


@sw.step
def inverted(row):
    row["image"][...] = 255 - row["image"]
    return row


@sw.step
def twice(row):
    return [row, row]
