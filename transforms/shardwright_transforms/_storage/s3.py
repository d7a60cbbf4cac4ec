"""Amazon S3, and servers that speak its protocol."""

import http.client
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import botocore
import urllib3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config

from .service import Fault, Object, Page, Place, Upload, fault_of_status

# One request copies 5 GB at most, and a smaller piece is less to repeat.
_COPY_BYTES = 512 << 20
_PASSING_CODES = ("RequestTimeout", "ConditionalRequestConflict", "SlowDown", "InternalError")
_DAMAGED_CODES = ("BadDigest", "IncompleteBody")
_EXPIRED_CODES = ("ExpiredToken", "TokenRefreshRequired")
_BROKEN_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
)


class S3:
    login = "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

    def __init__(self, **settings: Any) -> None:
        self.buckets: set[str] = set()
        session = boto3.session.Session()
        self.anonymous = not settings.get("aws_access_key_id") and not session.get_credentials()
        config = Config(
            connect_timeout=10,
            max_pool_connections=128,
            retries={"total_max_attempts": 1},  # boto3's own would not cover a body that breaks off
            signature_version=botocore.UNSIGNED if self.anonymous else None,
        )
        self._client = session.client("s3", config=config, **settings)

    def fault(self, error: Exception) -> Fault:
        if isinstance(error, exceptions.ClientError):
            code = error.response.get("Error", {}).get("Code")
            if code in _PASSING_CODES or code in _DAMAGED_CODES:
                return Fault.PASSING
            if code in _EXPIRED_CODES:
                return Fault.EXPIRED
            if code == "InvalidToken":
                return Fault.DENIED
            if code == "NoSuchUpload":
                return Fault.OTHER
            return fault_of_status(error.response["ResponseMetadata"].get("HTTPStatusCode", 0))
        return Fault.PASSING if isinstance(error, _BROKEN_CONNECTION) else Fault.OTHER

    def page(
        self, prefix: Place, *, shallow: bool, after: str | None, token: str | None, limit: int
    ) -> Page:
        optional = {"Delimiter": shallow and "/", "StartAfter": after, "ContinuationToken": token}
        reply = self._client.list_objects_v2(
            Bucket=prefix.bucket,
            Prefix=prefix.key,
            MaxKeys=limit,
            **{name: value for name, value in optional.items() if value},
        )
        return Page(
            [_object(each["Key"], each["Size"], each) for each in reply.get("Contents", ())],
            [each["Prefix"] for each in reply.get("CommonPrefixes", ())],
            reply.get("NextContinuationToken"),
        )

    def head(self, place: Place) -> Object:
        with self._explaining_head(place):
            reply = self._client.head_object(**_at(place))
        return _object(place.key, reply["ContentLength"], reply)

    def get(self, place: Place, start: int, stop: int | None, version: str | None) -> bytes:
        request = _at(place)
        if start or stop is not None:
            request["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"
        if version:
            request["IfMatch"] = f'"{version}"'
        body = self._client.get_object(**request)["Body"]
        try:
            data: bytes = body.read()
        finally:
            body.close()
        return data

    def put(self, place: Place, data: bytes, writer: str | None) -> None:
        condition = {"IfNoneMatch": "*", "Metadata": {"writer": writer}} if writer else {}
        self._client.put_object(**_at(place), Body=data, **condition)

    def upload(self, place: Place) -> Upload:
        return _Multipart(self._client, place)

    def copy(self, source: Place, target: Place) -> None:
        config = TransferConfig(_COPY_BYTES, multipart_chunksize=_COPY_BYTES, use_threads=False)
        with self._explaining_head(source):  # boto3 first asks for the size
            self._client.copy(_at(source), target.bucket, target.key, Config=config)

    def delete(self, place: Place) -> None:
        self._client.delete_object(**_at(place))

    @contextmanager
    def _explaining_head(self, place: Place) -> Iterator[None]:
        """The answer to a HEAD has no body, and so no error code. A GET fails with the reason."""
        try:
            yield
        except exceptions.ClientError as error:
            status = error.response["ResponseMetadata"].get("HTTPStatusCode")
            if error.operation_name == "HeadObject" and status in (400, 403):
                try:
                    self.get(place, 0, 1, None)
                except exceptions.ClientError as reason:
                    if self.fault(reason) is not Fault.RANGE:  # an empty object has no first byte
                        raise
            raise


class _Multipart:
    def __init__(self, client: Any, place: Place) -> None:
        self._client = client
        # boto3 adds this checksum to each part, and S3 wants to have been told at the start.
        checked = client.meta.config.request_checksum_calculation == "when_supported"
        self._checksum = {"ChecksumAlgorithm": "CRC32"} if checked else {}
        started = client.create_multipart_upload(**_at(place), **self._checksum)
        self._upload = _at(place) | {"UploadId": started["UploadId"]}
        self._parts: list[dict[str, Any]] = []

    def add(self, data: bytes) -> None:
        part = {"PartNumber": len(self._parts) + 1}
        reply = self._client.upload_part(**self._upload, **part, **self._checksum, Body=data)
        self._parts.append(part | {k: reply[k] for k in ("ETag", "ChecksumCRC32") if k in reply})

    def finish(self) -> None:
        parts = {"Parts": self._parts}
        self._client.complete_multipart_upload(**self._upload, MultipartUpload=parts)

    def abort(self) -> None:
        self._client.abort_multipart_upload(**self._upload)


def _at(place: Place) -> dict[str, str]:
    return {"Bucket": place.bucket, "Key": place.key}


def _object(key: str, size: int, reply: dict[str, Any]) -> Object:
    seconds, writer = reply["LastModified"].timestamp(), reply.get("Metadata", {}).get("writer")
    return Object(key, size, int(seconds), reply["ETag"].strip('"'), writer)
