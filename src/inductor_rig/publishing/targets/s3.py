"""Publishing to S3, with the credentials, region and endpoint that boto3 finds."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inductor_rig.credentials import redact
from inductor_rig.errors import InfrastructureError, InputError

SCHEME = "s3://"

_UNHARMED = "The run is unchanged, and can be published again."


@dataclass(frozen=True)
class Bucket:
    name: str
    prefix: str

    @classmethod
    def at(cls, address: str) -> "Bucket":
        name, _, prefix = address[len(SCHEME) :].partition("/")
        if not re.fullmatch(r"[\w.-]{3,255}", name, re.ASCII):
            raise InputError(f"{redact(address)} names no bucket.", "Give s3://BUCKET or s3://BUCKET/PREFIX.")
        return cls(name, prefix.strip("/"))

    def address(self, key: str) -> str:
        return f"{SCHEME}{self.name}/{key}"

    def send(self, file: Path, key: str, headers: Mapping[str, str]) -> None:
        with self._client(key) as client:
            client.upload_file(str(file), self.name, key, ExtraArgs=dict(headers))

    def create(self, key: str, content: bytes, headers: Mapping[str, str]) -> bool:
        """Write `key` unless it exists, and say whether it was written. Of two at once, S3 lets one win."""
        with self._client(key) as client:
            try:
                client.put_object(Bucket=self.name, Key=key, Body=content, IfNoneMatch="*", **headers)
            except client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] == "PreconditionFailed":
                    return False
                raise
        return True

    def find(self, prefix: str, file_name: str) -> str | None:
        """The key of a file of that name under `prefix`, if there is one and the bucket may be listed."""
        with self._client(prefix) as client:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
            keys = (str(found["Key"]) for page in pages for found in page.get("Contents", ()))
            try:
                return next((key for key in keys if key.endswith(f"/{file_name}")), None)
            except client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] == "AccessDenied":
                    return None
                raise

    @contextmanager
    def _client(self, key: str) -> Iterator[Any]:
        """A client whose failures are worded as those of an upload to `key`."""
        try:
            import boto3
            from botocore import exceptions
        except ImportError:
            raise InputError(
                "Publishing to S3 needs boto3, which is not installed.",
                f"Install the extra inductor-rig[s3], or run: uv pip install -p {sys.executable} boto3",
            ) from None
        unusable = (
            exceptions.NoCredentialsError,
            exceptions.PartialCredentialsError,
            exceptions.ProfileNotFound,
        )
        try:
            yield boto3.Session().client("s3")
        except unusable as error:
            raise InputError(
                f"Cannot upload to {self.address(key)}: {error}.",
                "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
            ) from error
        except ValueError as error:
            raise InputError(redact(f"S3 is set up wrongly: {error}"), "Check the AWS_ variables.") from error
        except (boto3.exceptions.Boto3Error, exceptions.BotoCoreError, exceptions.ClientError) as error:
            # boto3 wraps the server's answer in a message about the temporary file.
            cause = error.__context__ if isinstance(error.__context__, exceptions.ClientError) else error
            failure = redact(f"The upload to {self.address(key)} failed: {cause}")
            raise InfrastructureError(failure, _UNHARMED) from error
