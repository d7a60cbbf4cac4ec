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
# The options of our latest run, and those that Beam held when it began.
_ours: Any = None
_beams_before: Any = None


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


def use_options(options: Any) -> None:
    """Reach stores with these `PipelineOptions`, or with none, until a pipeline has others."""
    global _ours, _beams_before
    _ours, _beams_before = options, beams_store_options()


def beams_store_options() -> Any:
    """The options of the latest pipeline in this process, or of the job that it is a worker of."""
    filesystems = getattr(sys.modules.get("apache_beam.io.filesystems"), "FileSystems", None)
    providers = sys.modules.get("apache_beam.options.value_provider")
    # Beam has a setter for them but no getter. A cluster's workers also have a public copy.
    in_worker = getattr(getattr(providers, "RuntimeValueProvider", None), "runtime_options", None)
    return getattr(filesystems, "_pipeline_options", in_worker or None)


def _beam_options() -> "_Same":
    beams = beams_store_options()
    return _Same(_ours if beams is None or beams is _beams_before else beams)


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
    is_dict = isinstance(options.value, dict)
    values = options.value if is_dict else options.value.get_all_options()
    if scheme == "gs":
        names = {"no_auth": "no_auth", "impersonate": "impersonate_service_account"}
        return tuple((ours, values[name]) for ours, name in names.items() if values.get(name))
    given = _s3_keywords(options.value, values)
    given["api_version"] = values.get("s3_api_version")
    given["use_ssl"] = None if given["use_ssl"] else False
    return tuple((name, value) for name, value in given.items() if value is not None)


def _s3_keywords(options: Any, values: dict[str, Any]) -> dict[str, Any]:
    from apache_beam.options.pipeline_options import S3Options

    try:
        # This also fetches credentials from a secret manager, but Beam does not promise to keep it.
        from apache_beam.io.aws.clients.client_options import get_client_kwargs
    except ImportError:

        def value(name: str) -> Any:
            return values.get(f"s3_{name}") or values.get(f"aws_{name}")

        credentials = ("access_key_id", "secret_access_key", "session_token")
        return {
            **{f"aws_{name}": value(name) for name in credentials},
            **{name: value(name) for name in ("region_name", "endpoint_url", "verify")},
            "use_ssl": not value("disable_ssl"),
        }
    return dict(get_client_kwargs(options, S3Options))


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
