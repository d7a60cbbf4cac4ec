"""Beam's options for object stores, such as `--s3_endpoint_url`."""

from .options import BeamOptions, as_pipeline_options


def reach_stores_with(options: BeamOptions | None) -> None:
    """Beam does this when a pipeline is made, but the driver reads files before that."""
    if options:
        from apache_beam.io.filesystems import FileSystems

        FileSystems.set_options(as_pipeline_options(options))
