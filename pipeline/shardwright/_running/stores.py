"""Beam's options for object stores, such as `--s3_endpoint_url`."""

from shardwright_transforms._storage.remote import use_options

from .options import BeamOptions, as_pipeline_options


def reach_stores_with(options: BeamOptions | None) -> None:
    """They hold until the next run, so that the dataset that this one returns can be read."""
    use_options(as_pipeline_options(options) if options else None)
