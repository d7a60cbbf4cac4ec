"""Beam's own options. Beam ignores those it does not know, and we do not."""

import argparse
import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

from shardwright_transforms._errors import UsageError

from .host_program import preserving_host_state

BeamOptions = Sequence[str] | Mapping[str, Any] | Any


class _Strict(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.")


class _NoHelp(argparse.Action):
    """In place of the action that would print Beam's help and end the program."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        parser.error("--help is not one of Beam's options. `shardwright build --help` lists ours")


@preserving_host_state()
def beam_parser() -> argparse.ArgumentParser:
    from apache_beam.options.pipeline_options import PipelineOptions

    # Beam hands this callback a parser that has all of its options.
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parser = _Strict(
        parents=parsers, add_help=False, allow_abbrev=False, conflict_handler="resolve"
    )
    parser.add_argument("-h", "--help", action=_NoHelp, nargs=0, dest=argparse.SUPPRESS)
    # Only Flink's job server declares this, and it is not running yet when options are checked.
    parser.add_argument("--execution_mode_for_batch")
    return parser


def unknown_option(word: str, known: Iterable[str]) -> UsageError:
    name = word.partition("=")[0]
    close = difflib.get_close_matches(name, list(known), 1, 0.7)
    hint = f"Did you mean {close[0]}?" if close else "--help lists ours."
    return UsageError(f"{name} is not an option of this command, nor one of Beam's. {hint}")


@preserving_host_state()
def as_pipeline_options(given: BeamOptions | None) -> Any:
    """From flags, a mapping or Beam's `PipelineOptions`. The caller's object is left alone."""
    from apache_beam.options.pipeline_options import PipelineOptions

    if isinstance(given, PipelineOptions):
        return PipelineOptions([], **given.get_all_options(drop_default=True))
    if not given:
        return PipelineOptions([])
    parser = beam_parser()
    if isinstance(given, Mapping):
        known = {action.dest for action in parser._actions}
        for name in sorted(set(given) - known):
            raise unknown_option(name, known)
        return PipelineOptions([], **given)
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise UsageError(f"beam_options={given!r} is not valid. Give a list of flags, or a dict.")
    for word in parser.parse_known_args(list(given))[1]:
        raise unknown_option(word, parser._option_string_actions)
    return PipelineOptions(list(given))
