"""`validate`."""

import os
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.problems import Problem
from shardwright_transforms._versions import Version, is_ours, locate

from .._running.beam_import import import_beam
from .._running.host_program import preserving_host_state
from .._running.options import BeamOptions
from .._running.stores import reach_stores_with
from .validation import Validation


@preserving_host_state()
def validate(
    path: str | os.PathLike[str],
    *,
    deep: bool = False,
    expect: int | None = None,
    version: int | str | None = None,
    workers: int | None = None,
    beam_options: BeamOptions | None = None,
    verbose: bool = False,
) -> Validation:
    """Read every record of a dataset, one version, or anyone's TFRecord files.

    Damage is in the result's `problems`. It raises only when there is nothing to read.

    Args:
        deep: Also decode every image.
        expect: The number of examples that there should be.
        version: The version's number or tag. The default is the newest.
        workers: Local workers. The default is all cores.
        beam_options: Beam's flags, a dict of them, or its `PipelineOptions`.
        verbose: Show Beam's logs.
    """
    for name, value, least in (("expect", expect, 0), ("workers", workers, 1)):
        if value is not None and (not isinstance(value, int) or value < least):
            raise UsageError(f"--{name} {value!r} is not valid. Give a whole number from {least}.")
    reach_stores_with(beam_options)
    if not is_ours(storage.absolute(path)):
        if version is not None or beam_options:
            raise UsageError(
                f"{os.fspath(path)} is not a dataset. Other files have no versions and are read "
                "on this machine, so leave out the version and Beam's options."
            )
        from .foreign import validate_files

        return validate_files(storage.absolute(path), deep=deep, expect=expect)
    found = locate(path, version)
    told = _run(found, deep, workers, beam_options, verbose)
    problems = [Problem(**problem) for problem in told["problems"]]
    if told["count"] > len(problems):
        problems.append(Problem(f"and {told['count'] - len(problems):,} more problems"))
    if expect not in (None, told["examples"]):
        problems.append(Problem(f"there are {told['examples']:,} examples, not {expect:,}"))
    files = sum(len(split.shards) for split in found.manifest.splits.values())
    warnings, number = tuple(told["warnings"]), found.manifest.version
    return Validation(found.folder, told["examples"], files, tuple(problems), warnings, number)


def _run(
    version: Version, deep: bool, workers: int | None, options: BeamOptions | None, verbose: bool
) -> Any:
    import_beam()
    from shardwright_transforms._beam.validate import ValidateFolder

    from .._running.runners import choose_runner
    from .._running.workspace import workspace

    runner = choose_runner(options, workers)
    runner.check(version.folder)
    if not runner.waits:
        raise UsageError("validate has to wait for its job. Leave out the option not to.")
    with workspace(runner, None) as scratch:
        stage = ValidateFolder(scratch, version.folder, deep)
        name = f"validate-{storage.basename(storage.parent(version.folder))}"
        runner.run(lambda pipeline: pipeline | stage, scratch, name, verbose)
        return scratch.ask("findings")
