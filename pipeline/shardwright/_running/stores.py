"""Beam's options for object stores, such as `--s3_endpoint_url`."""

import sys

from .options import BeamOptions, as_pipeline_options


def reach_stores_with(options: BeamOptions | None) -> None:
    """Beam does this when a pipeline is made, but the driver reads files before that."""
    if options or "apache_beam" in sys.modules:  # where an earlier run's would otherwise hold
        from apache_beam.io.filesystems import FileSystems

        FileSystems.set_options(as_pipeline_options(options) if options else None)
