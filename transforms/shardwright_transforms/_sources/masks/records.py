"""Records with an image and its mask: a segmentation dataset of ours, or someone else's files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..._errors import DataError
from ..._model.annotated import DESCRIPTION
from ..._model.masks.choosing import NameFile
from ..._model.masks.contents import AllContents
from ..._model.masks.handover import MASK, MASK_FORMAT
from ..._model.masks.table import IGNORE
from ..._model.references import References
from ..._model.source import NO_LABEL, Chunk, Layout, Survey
from ..._records.protos import DecodeError, Example
from ..records.source import Records
from .examining import (
    Given,
    all_contents,
    examine,
    from_texts,
    to_texts,
    with_classes,
    with_masks,
    without_labels,
)


class MaskRecords(Records):
    """The records are read as ones without labels, and each one's mask is added."""

    annotates = ("segment",)

    def survey(self, chunk: Chunk) -> Survey:
        found = super().survey(chunk)
        examined = examine(self._masks(chunk), self.recipe.max_pixels)
        block = chunk.block.append_column("examined", pa.array(to_texts(examined)))
        evidence = found.evidence, all_contents(examined)
        return Survey(Chunk(chunk.note, block), evidence, found.rows, found.carried_bytes)

    def merge(self, first: Any, second: Any) -> Any:
        return first[0] + second[0], first[1] + second[1]

    def resolve(self, evidence: Any) -> Layout:
        keys, manifests = evidence[0].survey.keys, list(self._listing.manifests.values())
        contents: AllContents = evidence[1]
        # The build writes the image's description anew, but keeps others' file names.
        anew = {each.key for each in DESCRIPTION if manifests or each.name != "filename"}
        anew.add(MASK_FORMAT.key)
        dropped = [name for _, name in keys if name in (*anew, MASK.key)]
        dropped += [f.name for each in manifests[:1] for f in each.schema if f.key in anew]
        plain = self.using(without_labels(self.recipe, *dropped))
        layout = Records.resolve(plain, evidence[0])
        if layout.files != ("image",) or not contents.counts["all"]:
            raise DataError(
                f"--task segment needs one image in each record, and a mask under {MASK.key}. "
                "Leave it out, or give other records as rows, with a --source-function."
            )
        layout = replace(
            layout,
            description=f"{layout.description}, with masks",
            warnings=tuple(each for each in layout.warnings if not each.startswith(NO_LABEL)),
            keeps_files=layout.keeps_files and bool(manifests),  # ours are upright already
        )
        return with_classes(layout, contents, self._names(), self.setting)

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        shard, first = chunk.note
        masks, examined = self._masks(chunk), from_texts(chunk.block["examined"].to_pylist())
        is_labelled = shard.file and shard.split in (None, "train")
        for references in super().read(chunk, replace(layout, task=None)):
            rows = [row - first for row in references.row.to_pylist()]
            lacks = "it has no mask; add one, or leave it out" if is_labelled else None
            references = references.rejecting(
                "no-mask", [None if masks[n] else lacks for n in rows]
            )
            given = [masks[n] for n in rows], [examined[n] for n in rows]
            yield with_masks(references, *given, layout, self.setting)

    def _masks(self, chunk: Chunk) -> list[Given]:
        """Our own index says which examples are unlabelled."""
        ours = self._listing.manifests.values()
        key = next((each.schema["mask"].key for each in ours if "mask" in each.schema), MASK.key)
        rows = chunk.block.select(["record", "label"]).to_pylist()
        return [_mask_in(r["record"], key) if r["label"] or not ours else None for r in rows]

    def _names(self) -> NameFile:
        lists = [each.classes for each in self._listing.manifests.values()]
        if not lists:
            return NameFile()
        longest = max(lists, key=len)
        if any(each != longest[: len(each)] for each in lists):
            raise DataError(
                "These datasets give their masks' ids different classes, so they cannot be merged. "
                "Build them with the same --classes."
            )
        names = {str(number): name for number, name in enumerate(longest)}
        return NameFile("The dataset's list of classes", names | {str(IGNORE): "ignore"})


def _mask_in(record: bytes, key: str) -> bytes | None:
    try:
        keys = Example.FromString(record).features.feature
    except DecodeError:
        return None
    return next(iter(keys[key].bytes_list.value), None) if key in keys else None
