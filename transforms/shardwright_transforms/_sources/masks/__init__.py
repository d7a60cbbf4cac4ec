"""Images with segmentation masks: files paired by name, two columns of a table, or records.

Every build of images asks here, so the other modules are imported only when names give cause.
"""

from ..._model.observations import mentions_masks
from ..._model.recipe import Recipe
from ..._model.source import Setting, Source
from ..listing import Glimpse


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    recipe = setting.recipe
    is_asked = asks_for_masks(recipe) or bool(setting.previous and "masks" in setting.previous)
    if setting.predicting or not (is_asked or (may_guess(recipe) and _gives_cause(seen))):
        return None
    from .recognising import recognise

    return recognise(setting, is_asked)


def with_mask_column(source: Source) -> Source | None:
    """The source, with a column of masks as its label if it is a table or records with one.

    None if options ask for masks and it has none, so that the files beside it are tried.
    """
    recipe, previous = source.recipe, source.setting.previous
    is_table = source.kind in ("manifest", "parquet", "rows", "table") and source.may_have_files
    if source.kind == "records" and not source.setting.predicting:
        from ..records.source import Records

        assert isinstance(source, Records)
        if asks_for_masks(recipe) or (source.task == "segment" and not recipe.unlabelled):
            from .records import MaskRecords

            return MaskRecords(source.setting)
    if source.setting.predicting or not is_table:
        return source
    if "masks" in previous if previous else asks_for_masks(recipe) or may_guess(recipe):
        from .columns import recognise_column

        if found := recognise_column(source):
            return found
    is_folder = source.kind == "manifest" and source.setting.roots[0].files.kind == "folder"
    if previous or not is_folder or recipe.source_type or recipe.image_column:
        return source
    if asks_for_masks(recipe):
        return None
    from .recognising import instead_of_manifest

    return (may_guess(recipe) and instead_of_manifest(source)) or source


def asks_for_masks(recipe: Recipe) -> bool:
    return recipe.task == "segment" or bool(recipe.masks or recipe.mask_values)


def may_guess(recipe: Recipe) -> bool:
    """Whether no option says that the labels are something else."""
    given = recipe.label_column, recipe.label_pattern, recipe.label_separator, recipe.task
    return not (any(given) or recipe.unlabelled or recipe.label_value is not None)


def _gives_cause(seen: Glimpse) -> bool:
    """JPEG photos in class folders give none."""
    names = (*seen.top_files, *seen.deeper_files)
    has_others = not all(name.lower().endswith((".jpg", ".jpeg")) for name in names)
    return has_others or not names or mentions_masks("/".join([*seen.top_folders, *names]))
