"""Object storage as a few plain verbs, with obstore's errors put in our words."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO

import obstore
from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from .._errors import StoreError

#: A URL's password and query may hold credentials.
_PRIVATE = re.compile(r"(?<=://)[^/\s]*@|\?[^\s)]*")


class Bucket:
    def __init__(self, url: str, *, create: bool = False) -> None:
        """`url` may be a folder's path, which `create` makes."""
        self.name = _PRIVATE.sub("", url).rstrip("/")
        with self._failing("open"):
            if "://" in url and not url.startswith("file:"):
                endpoints = (value for name, value in os.environ.items() if name.startswith("AWS_ENDPOINT"))
                self._store: ObjectStore = from_url(
                    url,
                    client_options={
                        "allow_http": any(one.startswith("http://") for one in (url, *endpoints)),
                        # The default of 30 s is for a whole request, which a large pack would not meet.
                        "timeout": timedelta(hours=6),
                        "read_timeout": timedelta(seconds=60),
                    },
                    retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
                )
            elif "://" in url:
                self._store = LocalStore.from_url(url, mkdir=create)
            else:
                folder = Path(url).expanduser().absolute()
                # A mistyped URL must not become a folder that looks like safety.
                if not folder.is_dir() and (":" in url or not (create and folder.parent.is_dir())):
                    raise StoreError(f"there is no folder {url}. A bucket is named as s3://BUCKET/PREFIX.")
                self._store, self.name = LocalStore(folder, mkdir=create), str(folder.resolve())

    def put(self, path: str, content: bytes | IO[bytes]) -> None:
        """Nobody sees a part of it."""
        with self._failing("write to"):
            obstore.put(self._store, path, content, max_concurrency=2)

    def get(self, path: str) -> Iterator[bytes]:
        """Raises FileNotFoundError."""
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
