"""`shardwright rollback`."""

import argparse

from .._console.terminal import note, plain, say, say_json


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET")
    add("--to", required=True, metavar="N", help="The version's number or tag.")
    add("--repair", action="store_true", help="Go on though the current indexes are damaged.")
    add("--json", action="store_true", help="Print the result as JSON.")


def run(args: argparse.Namespace) -> int:
    from .._building.undoing import run_rollback

    version, is_new = run_rollback(args.dataset, args.to, args.repair)
    manifest = version.manifest
    warnings = manifest.warnings if is_new else ()
    if args.json:
        keys = "version", "rolled_back_to", "changes", "split_changes"
        result = {"path": version.folder, "published": is_new, "warnings": warnings}
        say_json(result | {key: getattr(manifest, key) for key in keys})
        return 0
    if not is_new:
        say(f"Nothing to do. {plain(version.folder)} is current, and has that content.")
        return 0
    changes = ", ".join(f"{n:,} {kind}" for kind, n in manifest.changes.items() if n)
    say(
        f"Published {plain(version.folder)}, with the content and recipe of version "
        f"{manifest.rolled_back_to}: {changes}.\n"
        "The source was not touched. Mend it before the next refresh, which reads it again."
    )
    for warning in warnings:
        note(f"warning: {plain(warning)}")
    return 0
