"""Which store a URL means, and this process's client for it."""

import json
import os
import re
import sys
import threading
from functools import lru_cache, partial
from typing import Any

from .._errors import UsageError
from .base import Store
from .objects import ObjectStore
from .service import Service, StoreError

_EXTRAS = {"s3": "aws", "gs": "gcp"}
_INHERITED = "_SHARDWRIGHT_STORES"
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
# A client reads these once, so another value needs another client.
_VARIABLES = {
    "s3": ("AWS_PROFILE", "AWS_ACCESS_KEY_ID", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"),
    "gs": ("GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST"),
}

_lock = threading.Lock()


def store_for(path: str) -> Store:
    scheme, _, rest = path.partition("://")
    if scheme not in _EXTRAS:
        raise UsageError(
            f"{path} is not a place that can be read or written: {scheme}:// is not supported. "
            "Give a local path, or a URL that starts with s3:// or gs://."
        )
    if not _BUCKET.fullmatch(rest.partition("/")[0]):
        raise UsageError(f"{path} names no bucket. Write it as {scheme}://BUCKET/FOLDER.")
    return ObjectStore(partial(_service, scheme))


def settings_to_inherit() -> dict[str, str]:
    """Variables that give a child process, which has no Beam, what Beam's options say here."""
    return {_INHERITED: json.dumps({name: _settings(name, _beam_options()) for name in _EXTRAS})}


def _beam_options() -> "_Same":
    # Beam keeps the latest pipeline's options here, in a driver and in a cluster's workers.
    beam = getattr(sys.modules.get("apache_beam.io.filesystems"), "FileSystems", None)
    return _Same(getattr(beam, "_pipeline_options", None))


def _service(scheme: str) -> Service:
    with _lock:
        try:
            settings = _settings(scheme, _beam_options())
            return _client(scheme, settings, tuple(map(os.environ.get, _VARIABLES[scheme])))
        except ImportError as error:
            extra = _EXTRAS[scheme]
            raise StoreError(
                f"{scheme}:// needs the `{extra}` extra ({error}). In your clone of Shardwright, "
                f"run: pip install '.[{extra}]'"
            ) from None
        except Exception as error:
            raise StoreError(
                f"The credentials or settings for {scheme}:// cannot be used: {error}"
            ) from error


class _Same:
    """A cache key for an object that is not hashable."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


@lru_cache(maxsize=4)
def _settings(scheme: str, options: _Same) -> tuple[tuple[str, Any], ...]:
    """What Beam's options say about a store, as its client's keywords."""
    if options.value is None:
        return tuple(map(tuple, json.loads(os.environ.get(_INHERITED, "{}")).get(scheme, ())))
    from apache_beam.io.aws.clients.client_options import get_client_kwargs, view_options
    from apache_beam.options.pipeline_options import GoogleCloudOptions, S3Options

    if scheme == "gs":
        cloud = view_options(options.value, GoogleCloudOptions)
        given = {"no_auth": cloud.no_auth, "impersonate": cloud.impersonate_service_account}
        return tuple((name, value) for name, value in given.items() if value)
    given = get_client_kwargs(options.value, S3Options)
    given["api_version"] = view_options(options.value, S3Options).s3_api_version
    given["use_ssl"] = None if given["use_ssl"] else False
    return tuple((name, value) for name, value in given.items() if value is not None)


@lru_cache(maxsize=4)
def _client(scheme: str, settings: tuple[tuple[str, Any], ...], _: object) -> Service:
    if scheme == "s3":
        from .s3 import S3

        return S3(**dict(settings))
    from .gcs import Gcs

    return Gcs(**dict(settings))


def _start_afresh() -> None:
    """A child must share neither its parent's connections nor a lock that a thread there held."""
    global _lock
    _lock = threading.Lock()
    _client.cache_clear()


os.register_at_fork(after_in_child=_start_afresh)
