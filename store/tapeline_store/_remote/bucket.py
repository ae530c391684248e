"""Object storage as a few plain verbs, with obstore's errors put in our words."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from .._errors import StoreError
from .._files import sync

#: A URL's password and query may hold credentials.
_PRIVATE = re.compile(r"(?<=://)[^/\s]*@|\?[^\s)]*")
_DRAFT = re.compile(r"[\w.-]*[0-9a-f]{16}\.(pack|words|json)#\d+")


class Bucket:
    """A place in object storage, or a local folder used as one."""

    def __init__(self, url: str, *, create: bool = False) -> None:
        """`url` may be a folder's path, which `create` makes."""
        self.name = _PRIVATE.sub("", url).rstrip("/")
        self._folder: Path | None = None
        with self._failing("open"):
            if url.startswith("memory:"):
                raise StoreError(f"{self.name} keeps nothing. A bucket is named as s3://BUCKET/PREFIX.")
            if "://" in url and not url.startswith("file:"):
                # obstore's time for an answer also runs while a request is being sent.
                self._store, self._uploads = _connect(url, seconds=60), _connect(url, seconds=600)
            else:
                self._folder = _folder(url, create=create)
                self._store = self._uploads = LocalStore(self._folder, mkdir=create)
                self.name = url.rstrip("/") if "://" in url else str(self._folder.resolve())

    def put(self, path: str, content: bytes | IO[bytes]) -> None:
        """Writes an object atomically: no reader sees only a part of it."""
        with self._failing("write to"):
            obstore.put(self._uploads, path, content, max_concurrency=2)
            if self._folder:  # obstore does not sync, and the store's own copy may go next
                for written in (self._folder / path, (self._folder / path).parent, self._folder):
                    sync(written)

    def delete_drafts(self, before: datetime) -> None:
        """In a folder, obstore writes to NAME#1 first, and lists no such file."""
        with self._failing("delete from"):
            for draft in self._folder.glob("*/*#[0-9]*") if self._folder else ():
                if _DRAFT.fullmatch(draft.name) and draft.stat().st_mtime < before.timestamp():
                    draft.unlink()

    def get(self, path: str) -> Iterator[bytes]:
        """Yields an object's bytes. Raises FileNotFoundError if there is no such object."""
        with self._failing("read", FileNotFoundError):
            yield from map(bytes, obstore.get(self._store, path).stream(2**20))

    def list(self, folder: str) -> dict[str, datetime]:
        """Paths, and when each was written."""
        with self._failing("list"):
            batches = obstore.list(self._store, folder)
            return {one["path"]: one["last_modified"] for batch in batches for one in batch}

    def delete(self, path: str) -> None:
        with self._failing("delete from"), suppress(FileNotFoundError):
            obstore.delete(self._store, path)

    @contextmanager
    def _failing(self, verb: str, *expected: type[Exception]) -> Iterator[None]:
        try:
            yield
        except expected:
            raise
        except (BaseError, OSError, ValueError) as error:
            text = str(error)
            # What follows the first paragraph is a dump, which alone may say why a connection failed.
            detail = re.findall(r'(?:message: |<Code>)"?([^"<\n]+)', text)[-1:]
            cause = ": ".join([text.partition("\n\n")[0].partition("<?xml")[0].strip(" :"), *detail])
            raise StoreError(f"cannot {verb} {self.name}: {_PRIVATE.sub('', cause)}") from None
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # Rust's, which cannot be imported
                raise
            raise StoreError(
                f"cannot {verb} {self.name}: a request could not be built. Check the AWS_ variables for a "
                "line break, and that the endpoint begins with https:// or http://"
            ) from None


def _connect(url: str, *, seconds: float) -> ObjectStore:
    endpoints = (value for name, value in os.environ.items() if name.startswith("AWS_ENDPOINT"))
    return from_url(
        url,
        client_options={
            "allow_http": any(one.startswith("http://") for one in (url, *endpoints)),
            # The default of 30 s is for a whole request, which a large pack would not meet.
            "timeout": timedelta(hours=6),
            "read_timeout": timedelta(seconds=seconds),
        },
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
    )


def _folder(url: str, *, create: bool) -> Path:
    """A mistyped URL, or a missing mount, must not become a folder that looks like safety."""
    path = unquote(re.sub(r"\Afile://(localhost)?(?=/)", "", url)) if "://" in url else url
    folder = Path(path).expanduser().absolute()
    if not folder.is_dir() and (":" in path or not (create and folder.parent.is_dir())):
        raise StoreError(f"there is no folder {url}. A bucket is named as s3://BUCKET/PREFIX.")
    return folder
