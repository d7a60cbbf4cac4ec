"""What is settled before, and by, converting."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._judging import judge_labels
from .._model.features import image_plans, make_schema
from .._model.functions import UserFunction
from .._model.hashing import digest
from .._model.objects.masks import coco_masks
from .._model.recipe import PixelOptions, Recipe
from .._model.references import References
from .._model.schema import ANNOTATED_TASKS, Encoding
from .._model.source import Scanned
from .._runtime.arrays import count_values, is_set
from .._runtime.flow import Totals, bucket_count
from .._runtime.scratch import Scratch
from .._sharding.records import Conversion
from .._splitting import guards
from .._splitting.census import Census, Labels, Sample
from .._splitting.class_edits import check_renames, earlier_classes, settle_classes
from .._splitting.grouping import GroupPlan
from .._splitting.near_duplicates import search
from .._splitting.plan import check_splits_early
from .._splitting.rules import SplitRules
from .._versions import STAGING
from .._versions.draft import Draft
from .converter import Converter
from .images import ImageStep, drops_fourth_band, writes_png_by_zlib
from .masks import MaskStep
from .parts import DistinctFormats, Found, convert_again, convert_to_part
from .pixel_choices import Measurements, PixelChoices
from .pixel_losses import PixelLosses
from .rows import layout_to_json
from .stepping import Stepper, added_images
from .unchanged_files import parse_again
from .value_types import ValueTypes, layout_after_steps


@dataclass(frozen=True)
class Intake:
    """What the references say before anything is decoded."""

    labels: Labels = field(default_factory=Labels)
    formats: Counter[str] = field(default_factory=Counter)  # a guess, by the files' names
    listing: int = 0  # a sum that changes with any input's name, size or time
    pending: int = 0  # inputs that have to be converted
    sample: Sample = field(default_factory=Sample)  # of those, for a dry run

    def __add__(self, other: "Intake") -> "Intake":
        return Intake(**{name: value + vars(other)[name] for name, value in vars(self).items()})


@dataclass(frozen=True)
class ConversionPlan:
    scanned: Scanned
    draft: Draft
    converter: Converter
    usual_encoding: Encoding | None
    step_identity: str | None  # of the steps and all options that shape what they give
    reuses: bool  # whether the previous version's values are what converting would give
    parts: str = ""  # the folder, which a later run of the same job finds again
    pending: int = 0
    stopped: bool = False  # too many inputs are already rejected
    choices: PixelChoices = field(default_factory=PixelChoices)
    conversion: Conversion = field(default_factory=Conversion)  # filled in at the end

    @property
    def functions(self) -> tuple[UserFunction, ...]:
        return self.converter.steps.functions if self.converter.steps else ()

    @property
    def features(self) -> frozenset[str]:
        """Those of the source whose values converting replaces."""
        names = [f.name for f in self.scanned.layout.features if self.converter.steps]
        return frozenset([*names, *self.converter.images, *["mask"] * bool(self.converter.masks)])

    @property
    def compares_pictures(self) -> bool:
        return any(step.options.thumbnail for step in self.converter.images.values())

    def search_buckets(self, workers: int) -> range:
        """Those of the search for near-duplicates. They follow the buckets of references."""
        earlier = self.draft.parent.manifest.counts["written"] if self.draft.parent else 0
        count = search.count_buckets(self.pending + earlier, workers) * self.compares_pictures
        return range(self.scanned.buckets, self.scanned.buckets + count)

    @property
    def grouping(self) -> GroupPlan:
        scanned, recipe = self.scanned, self.scanned.recipe
        rules, task = SplitRules.of(recipe), scanned.layout.task
        parent = self.draft.parent
        dropped = bool(parent and parent.manifest.recipe.get("near_duplicates") == "drop")
        return GroupPlan(
            scanned.keys, scanned.buckets, rules, task, self.draft.number, recipe.dry_run, dropped
        )


def may_convert(recipe: Recipe, may_have_files: bool) -> bool:
    """Whether the graph needs the steps that convert. It is built before the layout is known."""
    encodings = {recipe.encoding, *(each.encoding for each in recipe.features.values())}
    scales = any(each.scale for each in recipe.features.values())
    return (
        may_have_files
        or bool(recipe.steps)
        or recipe._converts_arrays
        or scales
        or bool(encodings & {"jpeg", "png"})
    )


def plan_conversion(
    scanned: Scanned, _: Scratch, *, draft: Draft, steps: tuple[UserFunction, ...]
) -> ConversionPlan:
    earlier = draft.parent.manifest.detected["usual_encoding"] if draft.parent else None
    if draft.parent and drops_fourth_band(draft.parent.manifest) and scanned.recipe.channels == 4:
        scanned = replace(scanned, recipe=scanned.recipe.model_copy())
        scanned.recipe._drops_fourth_band = not scanned.recipe._uses_samples
    if draft.parent and writes_png_by_zlib(draft.parent.manifest):
        scanned = replace(scanned, recipe=scanned.recipe.model_copy())
        scanned.recipe._png_by_zlib = True
    encoding: Encoding | None = None
    if scanned.layout.files:  # a first build's is a guess until its files have been read
        encoding = earlier or "jpeg"
    if scanned.recipe.instance_masks and scanned.layout.task == "detect":
        coco_masks()  # to say now if it is not installed
    if scanned.layout.task == "detect" and "image" not in image_plans(
        scanned.recipe, scanned.layout.features, encoding
    ):
        raise DataError("Boxes need their image. Keep the feature 'image'.")
    if not steps:
        make_schema(scanned.recipe, scanned.layout, 0, encoding)  # to refuse wrong options now
    plan = ConversionPlan(
        scanned, draft, _converter(scanned, steps, encoding), encoding, None, False
    )
    if scanned.recipe.near_duplicates not in (None, "ignore") and not plan.compares_pictures:
        raise UsageError(
            "--near-duplicates compares the image files that a dataset stores, and this one has "
            "none. Leave it out: --duplicates finds identical rows and arrays."
        )
    if scanned.reading:
        reads_again = Conversion(reuses=True, convert=partial(parse_again, scanned))
        plan = replace(plan, conversion=reads_again)
    if steps:
        shaping = {
            *PixelOptions.model_fields,
            "features",
            "record",
            "task",
            "keep_classes",
            "rename_class",
        }
        options = {name: value for name, value in scanned.declared.items() if name in shaping}
        identities = [(step.name, step.identity) for step in steps]
        # What a step is given also depends on how the source is read.
        given = [feature._to_json() for feature in scanned.layout.features]
        identity = digest([identities, options, given, draft.libraries["resizer"]])
        plan = replace(plan, step_identity=identity)
    kept = PixelChoices.kept(scanned.recipe, draft.parent.manifest if draft.parent else None)
    plan = _with_choices(plan, kept)
    return replace(plan, reuses=kept.are_complete(scanned.declared) and _can_reuse(plan))


def check_intake(totals: Totals, scratch: Scratch, plan: ConversionPlan) -> ConversionPlan:
    """Stop for whatever can be known without decoding."""
    census, intake = totals[Census], totals[Intake]
    recipe, draft, steps = plan.scanned.recipe, plan.draft, plan.converter.steps
    if not census.inputs or guards.excess_rejects(recipe.max_rejects, census, bool(draft.parent)):
        return replace(plan, stopped=True)
    previous = draft.parent.manifest if draft.parent else None
    earlier = earlier_classes(recipe, plan.scanned.layout, previous)
    if plan.scanned.layout.task or not steps:
        guards.check_subset(recipe, plan.scanned.layout, census, earlier)
    if not steps:
        is_subset = recipe.limit and plan.scanned.layout.task in ("classify", "multilabel")
        judge_labels(plan.scanned, census.eligible if is_subset else intake.labels, census.rejects)
        check_renames(
            plan.scanned,
            census.renamed,
            {*intake.labels.classes, *census.offered.classes},
            previous,
        )
        settle_classes(plan.scanned, intake.labels.classes, previous)
    check_splits_early(SplitRules.of(recipe), intake.labels, bool(steps))
    plan = _with_choices(plan, plan.choices.completed(plan.scanned.declared, totals[Measurements]))
    plan = _with_usual_encoding(plan, intake.formats)
    parent = draft.parent and (draft.parent.folder, draft.parent.damage.files)
    # A run that accepts a drift goes on from the parts of the one that it stopped.
    declared = {name: value for name, value in plan.scanned.declared.items() if name != "on_drift"}
    job = [declared, plan.step_identity, intake.listing % 2**64, parent]
    job += [draft.libraries, scratch.workers, recipe.rehash and draft.run_folder]
    parts = storage.join(draft.dataset, STAGING, f"parts-{digest(job)}")
    if recipe.dry_run:
        parts = scratch.path("parts")
    if plan.features:
        scratch.tell(
            "progress", {"folder": parts, "ending": ".receipt", "examples": intake.pending}
        )
    return replace(plan, parts=parts, pending=intake.pending)


def settle(totals: Totals, scratch: Scratch, plan: ConversionPlan) -> ConversionPlan:
    """Decide what had to wait for the inputs: the encoding, and the features that steps made."""
    plan = _with_usual_encoding(plan, totals[DistinctFormats].formats or totals[Found].formats)
    again = partial(convert_again, plan.converter, plan.parts)
    conversion = Conversion(
        plan.usual_encoding, plan.features, plan.parts, plan.reuses, convert=again
    )
    conversion = replace(conversion, compares_pictures=plan.compares_pictures)
    plan = replace(plan, conversion=_with_losses(conversion, totals, plan))
    if not plan.step_identity or plan.stopped:
        return plan
    types = totals[ValueTypes]
    if plan.draft.parent and plan.reuses:
        types += ValueTypes.from_json(plan.draft.parent.manifest.detected["steps"]["types"])
    if (sample := totals[Intake].sample.rows) is not None:
        plan, more = _tried_on(sample, plan)
        types += more
    return _after_steps(plan, types, totals[Found], scratch.workers)


def _tried_on(sample: References, plan: ConversionPlan) -> tuple[ConversionPlan, ValueTypes]:
    """A dry run applies the steps to a sample. All other inputs stand for one example each."""
    made, types, _ = convert_to_part(plan.converter, sample, plan.parts)
    rejected, filtered = int(is_set(made.reason).sum()), count_values(made.filtered_by.drop_null())
    warning = (
        f"The steps ran on {len(sample)} inputs only: they made "
        f"{len(made) - rejected - filtered.total()} examples, filtered out {filtered.total()} and "
        f"rejected {rejected}. The counts here, and the source's classes, are those before them."
    )
    # These options speak of the labels that the steps give.
    recipe = plan.scanned.recipe.model_copy(update={"classes": None, "label_as_id": False})
    layout = plan.scanned.layout
    if not layout.task:
        seen = Labels.of(made, next(iter(types.tasks), None)).classes
        layout = replace(layout, classes=tuple(seen))
        recipe = recipe.model_copy(update={"keep_classes": None})
    scanned = replace(plan.scanned, recipe=recipe, layout=layout)
    conversion = replace(plan.conversion, warnings=(warning,), filtered_in_sample=filtered)
    return replace(plan, scanned=scanned, conversion=conversion), types


def _after_steps(
    plan: ConversionPlan, types: ValueTypes, found: Found, workers: int
) -> ConversionPlan:
    scanned, recipe, layout = plan.scanned, plan.scanned.recipe, plan.scanned.layout
    stored = {
        "identity": plan.step_identity,
        "functions": [[step.name, step.identity] for step in plan.functions],
        "given": layout_to_json(layout),
        "types": types.to_json(),
    }
    if types.features is not None:
        layout = layout_after_steps(layout, types, added_images(recipe, layout))
        if not layout.task and (recipe.task or recipe.classes):
            raise DataError(
                f"No labels were found in {recipe.source}, and the steps gave none. Set "
                'row["label"] in a step, or leave out --task and --classes.'
            )
    names = frozenset(feature.name for feature in layout.features)
    if plan.converter.images and not any(feature.image for feature in layout.features):
        # The steps used the images up, as for an embedding, so these options have done their work.
        recipe = recipe.model_copy(update=dict(PixelOptions()))
    needed = bucket_count(found.reference_bytes, len(names), 0, workers)
    return replace(
        plan,
        scanned=replace(
            scanned, recipe=recipe, layout=layout, buckets=max(scanned.buckets, needed)
        ),
        conversion=replace(plan.conversion, features=names, steps=stored),
    )


def _with_choices(plan: ConversionPlan, choices: PixelChoices) -> ConversionPlan:
    if not choices.values:
        return plan
    recipe, layout = choices.applied(plan.scanned.recipe, plan.scanned.layout)
    scanned = replace(plan.scanned, recipe=recipe, layout=layout)
    converter = _converter(scanned, plan.functions, plan.usual_encoding)
    return replace(plan, scanned=scanned, converter=converter, choices=choices)


def _with_losses(conversion: Conversion, totals: Totals, plan: ConversionPlan) -> Conversion:
    """Images that are reused are not looked at again, so what was seen of them is remembered."""
    losses, parent, recipe = totals[PixelLosses], plan.draft.parent, plan.scanned.recipe
    if parent and totals[Found].reused:
        stored = parent.manifest.detected.get("pixel_losses")
        losses += PixelLosses.from_json(stored) if stored else PixelLosses(totals[Found].reused)
    given = plan.scanned.declared
    return replace(
        conversion,
        pixel_losses=losses.to_json() if losses.counts else None,
        warnings=tuple(losses.warnings(recipe, given)),
        doubts=tuple(losses.doubts(recipe, given)),
    )


def _with_usual_encoding(plan: ConversionPlan, formats: Counter[str]) -> ConversionPlan:
    """JPEG if most files are, and otherwise PNG. A dataset keeps the one that it began with."""
    parent = plan.draft.parent
    if not (plan.usual_encoding and formats) or (
        parent and parent.manifest.detected["usual_encoding"]
    ):
        return plan
    encoding: Encoding = "jpeg" if 2 * formats["jpeg"] > formats.total() else "png"
    converter = _converter(plan.scanned, plan.functions, encoding)
    return replace(plan, usual_encoding=encoding, converter=converter)


def _converter(
    scanned: Scanned, steps: tuple[UserFunction, ...], encoding: Encoding | None
) -> Converter:
    recipe, layout = scanned.recipe, scanned.layout
    if steps:
        stepper = Stepper.of(steps, recipe, layout, encoding)
        stepper = replace(stepper, images=_with_thumbnail(stepper.images, scanned))
        masks = stepper.masks.step if stepper.masks else None
        return Converter(scanned.source, layout, stepper.images, stepper, masks)
    plans = image_plans(recipe, layout.features, encoding)
    images = {name: ImageStep(*each) for name, each in plans.items()}
    masks = MaskStep.of(recipe, layout, images)
    return Converter(scanned.source, layout, _with_thumbnail(images, scanned), masks=masks)


def _with_thumbnail(images: Mapping[str, ImageStep], scanned: Scanned) -> Mapping[str, ImageStep]:
    """Near-duplicates are found by the first image file of each input."""
    name = next((name for name in scanned.layout.files if name in images), None)
    if name is None or scanned.recipe._near_duplicates == "ignore":
        return images
    step = images[name]
    return {**images, name: replace(step, options=replace(step.options, thumbnail=True))}


def _can_reuse(plan: ConversionPlan) -> bool:
    if plan.draft.parent is None:
        return False
    previous, images = plan.draft.parent.manifest, plan.converter.images
    if plan.scanned.layout.task in ANNOTATED_TASKS and previous.schema.task not in ANNOTATED_TASKS:
        return False  # its index has no orientations
    if plan.compares_pictures and not previous.near_duplicates:  # its index has no signatures
        return False
    if (previous.detected.get("steps") or {}).get("identity") != plan.step_identity:
        return False
    if plan.step_identity:
        return True
    options = {name: each.options.to_json() for name, each in images.items()}
    return (
        previous.detected["pictures"] == options
        and previous.libraries.get("resizer") == plan.draft.libraries["resizer"]
        and all(
            replace(previous.schema[name], key="-", shape_key=None)
            == replace(step.feature, key="-", shape_key=None)
            for name, step in images.items()
        )
    )
