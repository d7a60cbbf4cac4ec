"""The judge of readings: read, warn or stop.

Every source's reading passes two sets of checks before anything is decoded: `judge_layout` when
the files are listed, and `judge_labels` when the labels are counted. A check is a function that
yields a `Finding`. It rests on the files, and keeps quiet where an option has settled the matter.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from .._errors import DataError
from .._model.source import Layout, Scanned, Setting
from .._splitting.census import Labels
from . import annotations, folders, labels, masks
from .findings import Finding


def judge_layout(layout: Layout, setting: Setting) -> Layout:
    """The layout with its doubts. Raises if it is all but surely wrong."""
    classes = frozenset().union(*(seen.classes for seen in layout.observed))
    findings = (
        finding
        for seen in layout.observed
        for check in (
            masks.among_images(seen, setting),
            annotations.unused(seen, classes),
            folders.not_classes(seen, setting),
        )
        for finding in check
    )
    return replace(layout, doubts=(*layout.doubts, *_doubts(findings, setting)), observed=())


def judge_labels(scanned: Scanned, counted: Labels, rejects: Counter[str]) -> tuple[str, ...]:
    """The doubts about the labels. Raises if they are all but surely wrong."""
    findings = (
        *labels.rows_are_boxes(scanned, counted, rejects),
        *labels.a_class_each(scanned, counted),
        *labels.splits_disagree(scanned, counted),
        *labels.constant_target(counted),
    )
    return _doubts(findings, scanned.source.setting)


def _doubts(findings: Iterable[Finding], setting: Setting) -> tuple[str, ...]:
    # A refresh keeps its dataset's reading, and a step may mend the labels.
    may_stop, doubts = setting.previous is None and not setting.recipe.steps, []
    for finding in findings:
        if finding.stops and may_stop:
            raise DataError(finding.message)
        doubts.append(finding.message)
    return tuple(dict.fromkeys(doubts))
