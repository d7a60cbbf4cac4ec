"""Our options and Beam's on one command line."""

import argparse

from shardwright_transforms._errors import UsageError

from .._running.beam_import import import_beam
from .._running.options import beam_parser, unknown_option


def parse_with_beam_options(
    parser: argparse.ArgumentParser, words: list[str]
) -> argparse.Namespace:
    """Beam's options may stand among ours, or after `--`. They end up in `beam_args`."""
    cut = words.index("--") if "--" in words else len(words)
    ours, theirs, mine = [], words[cut + 1 :], parser._option_string_actions
    pending = words[:cut]
    while pending:
        word = pending.pop(0)
        name = word.partition("=")[0]
        if not name.startswith("--") or name in mine:
            ours.append(word)
            continue
        import_beam()
        known = beam_parser()._option_string_actions
        if name not in known:
            raise unknown_option(word, [*mine, *known])
        theirs.append(word)
        if "=" not in word and known[name].nargs != 0 and pending:
            theirs.append(pending.pop(0))
        if name == "--label" and not any(each.startswith("--runner") for each in words):
            raise UsageError(
                "--label is Dataflow's, for labelling jobs. For the examples' labels, use "
                "--label-column, --label-pattern or --label-value."
            )
    args = parser.parse_intermixed_args(ours)
    args.beam_args = theirs
    return args
