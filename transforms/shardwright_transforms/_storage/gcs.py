"""Google Cloud Storage."""

import http.client
import os
from typing import Any

import google.auth
import urllib3
from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.auth import exceptions, impersonated_credentials
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.fileio import BlobWriter
from google.cloud.storage.retry import DEFAULT_RETRY
from requests import RequestException
from requests.adapters import HTTPAdapter

from .service import Fault, Object, Page, Place, StoreError, Upload, fault_of_status

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_FIELDS = "items(name,size,updated,generation),prefixes,nextPageToken"
_BINARY = "application/octet-stream"
_CHUNK_BYTES = 8 << 20
_CHUNK_TIMEOUT_SECONDS = 60
_CHUNK_STALLS = 3  # the deadline for all tries of one chunk lasts this many timeouts
_BROKEN_CONNECTION = (
    RequestException,
    DataCorruption,
    exceptions.TransportError,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
)


class Gcs:
    login = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"

    def __init__(self, no_auth: bool = False, impersonate: str | None = None) -> None:
        self.buckets: set[str] = set()
        emulated = bool(os.environ.get("STORAGE_EMULATOR_HOST"))
        credentials = None if no_auth or emulated else _credentials(impersonate)
        self.anonymous = credentials is None
        self._client = Client(project=None, credentials=credentials or AnonymousCredentials())
        session = self._client._http
        if not session.is_mtls:  # the usual pool keeps fewer connections than we have threads
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(pool_maxsize=128))

    def fault(self, error: Exception) -> Fault:
        if isinstance(error, GoogleAPICallError):
            return fault_of_status(error.code or 0)
        if isinstance(error, InvalidResponse):
            return fault_of_status(error.response.status_code)
        if isinstance(error, exceptions.RefreshError):
            return Fault.PASSING if error.retryable else Fault.DENIED
        return Fault.PASSING if isinstance(error, _BROKEN_CONNECTION) else Fault.OTHER

    def page(
        self, prefix: Place, *, shallow: bool, after: str | None, token: str | None, limit: int
    ) -> Page:
        listing = self._client.list_blobs(
            prefix.bucket,
            prefix=prefix.key,
            delimiter="/" if shallow else None,
            start_offset=after,
            page_token=token,
            page_size=limit,
            fields=_FIELDS,
            retry=None,
        )
        page = next(listing.pages)
        return Page(list(map(_object, page)), list(page.prefixes), listing.next_page_token)

    def head(self, place: Place) -> Object:
        blob = self._blob(place)
        blob.reload(retry=None)
        return _object(blob)

    def get(self, place: Place, start: int, stop: int | None, version: str | None) -> bytes:
        data: bytes = self._blob(place).download_as_bytes(
            start=start if start or stop is not None else None,
            end=None if stop is None else stop - 1,
            raw_download=True,  # as stored, so that sizes and offsets hold
            if_generation_match=int(version) if version else None,
            retry=None,
        )
        return data

    def put(self, place: Place, data: bytes, writer: str | None) -> None:
        blob = self._blob(place)
        if writer:
            blob.metadata = {"writer": writer}
        absent = 0 if writer else None
        blob.upload_from_string(data, _BINARY, if_generation_match=absent, retry=None)

    def upload(self, place: Place) -> Upload:
        return _Resumable(self._blob(place))

    def copy(self, source: Place, target: Place) -> None:
        old, new = self._blob(source), self._blob(target)
        token = new.rewrite(old, retry=None)[0]
        while token:
            token = new.rewrite(old, token=token, retry=None)[0]

    def delete(self, place: Place) -> None:
        self._blob(place).delete(retry=None)

    def _blob(self, place: Place) -> Any:
        return self._client.bucket(place.bucket).blob(place.key)


class _Writer(BlobWriter):
    def __del__(self) -> None:
        """A file closes when it is collected, and that would publish half an object."""


class _Resumable:
    """The library knows how much has arrived, so it does the retrying, and its errors are final."""

    def __init__(self, blob: Any) -> None:
        self._path = f"gs://{blob.bucket.name}/{blob.name}"
        timeout = _CHUNK_TIMEOUT_SECONDS
        retry = DEFAULT_RETRY.with_delay(initial=0.1, maximum=8)
        retry = retry.with_timeout(_CHUNK_STALLS * timeout)
        self._writer = _Writer(
            blob, _CHUNK_BYTES, retry=retry, timeout=timeout, content_type=_BINARY
        )

    def add(self, data: bytes) -> None:
        self._once(self._writer.write, data)

    def finish(self) -> None:
        self._once(self._writer.close)

    def abort(self) -> None:
        self._writer.terminate()

    def _once(self, step: Any, *arguments: bytes) -> None:
        try:
            step(*arguments)
        except (RetryError, InvalidResponse, GoogleAPICallError, *_BROKEN_CONNECTION) as error:
            raise StoreError(
                f"{self._path} could not be uploaded ({error}). Check the bucket and your access "
                "to it, and run the same command again."
            ) from error


def _credentials(impersonate: str | None) -> Any:
    try:
        credentials, _ = google.auth.default(scopes=_SCOPES)
    except exceptions.DefaultCredentialsError:
        if impersonate or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):
            raise
        return None  # a public bucket needs none
    if not impersonate:
        return credentials
    *delegates, account = impersonate.split(",")
    return impersonated_credentials.Credentials(credentials, account, _SCOPES, delegates)


def _object(blob: Any) -> Object:
    writer = (blob.metadata or {}).get("writer")
    return Object(blob.name, blob.size, int(blob.updated.timestamp()), str(blob.generation), writer)
