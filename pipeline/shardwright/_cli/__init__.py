"""The `shardwright` command.

Each subcommand is a module here with `configure(parser)` and `run(args) -> int`, imported only
when it is used. One that sets `TAKES_BEAM_OPTIONS` finds what it did not parse in `args.beam_args`.
One with `configure_briefly(parser)` shows only those options for `-h`.
"""

import argparse
import difflib
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from shardwright_transforms._errors import ShardwrightError, UsageError

from .._console.terminal import note
from .._running.tensorflow_import import configure_for_command

COMMANDS = {
    "build": "Turn images, tables or arrays into a validated TFRecord dataset.",
    "validate": "Read back a dataset, one version, or anyone's TFRecord files.",
    "inspect": "Show the schema, counts and first records of a dataset or of any TFRecord files.",
    "report": "Write one HTML page about a dataset.",
    "index": "Write the text index that DALI and the tfrecord package read.",
    "refresh": "Build again with the stored recipe, reusing what is unchanged.",
    "versions": "List a dataset's versions and their changes.",
    "diff": "Show how two versions differ: examples, schema, recipe and statistics.",
    "rollback": "Publish an earlier version's content as the next version.",
    "tag": "Name a version and keep it from prune, or list or remove tags.",
    "prune": "Remove old versions and what crashed runs left.",
    "train": "Train and test a model on a dataset.",
    "predict": "Apply a trained model to image files, a table or a split.",
    "export": "Write a trained model, with its preprocessing, as a SavedModel or for TFLite.",
}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except ShardwrightError as error:
        note(f"error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"error: {place}{error.strerror or error}")
        return 1
    except KeyboardInterrupt:
        note("Interrupted. The same command picks up from here.")
        return _INTERRUPTED
    return status


def command_parser(name: str) -> argparse.ArgumentParser:
    parser = _Parser(f"shardwright {name}", description=COMMANDS[name], allow_abbrev=False)
    import_module(f".{name}", __name__).configure(parser)
    return parser


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0] in ("-h", "--help"):
        print(_overview(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    if argv[0] == "--version":
        from shardwright_transforms._release import RELEASE

        print(f"shardwright {RELEASE}")
        return 0
    name, *rest = argv
    if name not in COMMANDS:
        close = difflib.get_close_matches(name, COMMANDS, 1)
        hint = f"Did you mean {close[0]!r}?" if close else "See `shardwright --help`."
        raise UsageError(f"{name!r} is not a command. {hint}")
    configure_for_command()
    module, parser = import_module(f".{name}", __name__), command_parser(name)
    if "-h" in rest and hasattr(module, "configure_briefly"):
        brief = _Parser(parser.prog, description=parser.description, add_help=False)
        module.configure_briefly(brief)
        brief.print_help()
        return 0
    if getattr(module, "TAKES_BEAM_OPTIONS", False):
        from .._running.host_program import preserving_host_state
        from .beam_options import parse_with_beam_options

        with preserving_host_state():  # which also keeps Beam's logs off the terminal
            return int(module.run(parse_with_beam_options(parser, rest)))
    status: int = module.run(parser.parse_intermixed_args(rest))
    return status


def _overview() -> str:
    lines = [f"  {name:<9} {purpose}" for name, purpose in COMMANDS.items()]
    usage = "usage: shardwright COMMAND [--help] ...\n       shardwright --version\n"
    exits = "\nExit status: 0 done, 1 the data or the job failed, 2 wrong usage."
    return "\n".join([usage, *lines, exits])
