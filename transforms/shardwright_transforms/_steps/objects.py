"""The objects of a detection dataset, before and after their images are converted."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from .._images import ImageOptions
from .._model.annotated import geometries
from .._model.hashing import digest, mix
from .._model.labels import label_text
from .._model.objects.identity import annotation_hashes, labels_of, placed_hashes
from .._model.objects.nesting import field, unnested
from .._model.objects.placing import Placer, as_object_names
from .._model.recipe import Recipe
from .._model.references import References
from .._runtime.arrays import count_values, is_set, numbers
from .._splitting.census import Census, Labels
from .._splitting.objects import ObjectCounts

# The label of an annotated image until its objects are placed, since cropping may remove a class.
NOT_PLACED = "[]"


def with_annotation_hashes(references: References, recipe: Recipe) -> References:
    """So that a refresh finds an edited annotation, or other options for it, without the image."""
    options = int(digest(repr(Placer.of(recipe)))[:16], 16)
    hashes = mix(numbers(references.metadata_hash), annotation_hashes(references.annotation))
    hashes = mix(hashes, numbers(references.image_id, -1).view(np.uint64))
    label = pc.if_else(references.annotation.is_valid(), NOT_PLACED, None)
    return references.replace(metadata_hash=mix(hashes, options), label=label)


def census_of_objects(references: References) -> Census:
    """What the source holds, before anything is dropped."""
    names = as_object_names(field(unnested(references.annotation)[1], "name"))
    offered = Labels(count_values(names.drop_null()))
    return Census(objects=ObjectCounts(read=len(names)), offered=offered)


def with_source_classes(references: References) -> References:
    """Labelled by the objects that the source lists, as long as none has been placed."""
    annotations = references.annotation
    owners, objects = unnested(annotations)
    found: list[set[str]] = [set() for _ in range(len(references))]
    for owner, name in zip(owners.tolist(), field(objects, "name").to_pylist(), strict=True):
        found[owner].update([name] if name else [])
    return references.replace(label=[label_text(names) for names in found])


def with_placed_objects(references: References, recipe: Recipe, image: ImageOptions) -> References:
    """For inputs that were converted, now or in an earlier run. Steps place their own objects."""
    rejected = is_set(references.reason)
    rejects, rows = references.filter(rejected), references.filter(~rejected)
    if not recipe.steps or recipe.dry_run:
        placer = replace(Placer.of(recipe), classes=None) if recipe.steps else Placer.of(recipe)
        placed, outlines, mismatches, _ = placer.place(rows.annotation, geometries(rows, image))
        rows = rows.replace(placed=placed, outlines=outlines).rejecting("size-mismatch", mismatches)
    rows = rows.replace(label=labels_of(rows.placed), annotation_hash=placed_hashes(rows.placed))
    if not recipe.steps and not rows.reason.drop_null():  # steps may have to run on it again
        rows = rows.drop("annotation")
    return References.concat([rejects, rows]) if len(rejects) else rows
