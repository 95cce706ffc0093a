"""Files behind URLs, through fsspec. Libraries' errors often quote the URL, password and all, so none is passed on."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, cast
from urllib.parse import urlsplit

import fsspec

from subtone_learner.errors import InputError
from subtone_workers.stream.files.source_file import SourceFile, UnreachableError, is_hidden, shown
from subtone_workers.stream.urls import without_password

TIMEOUT_SECONDS = 15

_READ_THROUGH_BYTES = 1 << 18
"""Reading on for this far is quicker than a new request."""
_MAX_SKIP_WITHOUT_RANGES = 16 << 20


def list_remote_files(url: str) -> Iterator[SourceFile]:
    name = without_password(url)
    if url.lower().startswith(("http://", "https://")):
        with _explained():
            size = _HttpFile(url, 0).measure()
        yield SourceFile(name, urlsplit(name).path, size, cast(Any, partial(_HttpFile, url, size)))
        return
    with _explained():
        try:
            system, path = fsspec.core.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise InputError(str(error).replace(url, name)) from None
        exists = system.exists(path)
        found = system.find(path, detail=True) if exists else system.glob(path, detail=True)
    host = urlsplit(name).netloc
    for each, details in found.items():
        if details["type"] == "file" and (each == path or not is_hidden(each.rpartition("/")[2])):
            each_name = f"{name.partition('://')[0]}://{host if each.startswith('/') else ''}{each}"
            opener = partial(_RemoteFile, partial(system.open, each, "rb"), details["size"])
            yield SourceFile(shown(each_name), each, details["size"], cast(Any, opener))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (InputError, UnreachableError):
        raise
    except FileNotFoundError:
        raise InputError("the server has no such file") from None
    except Exception as error:  # Each of fsspec's back ends has error classes of its own.
        status = getattr(error, "status", None)
        if isinstance(error, PermissionError) or status in (400, 401, 403, 410):
            raise InputError(f"the server refuses access ({status or 'permission denied'})") from None
        raise UnreachableError(f"status {status}" if status else type(error).__name__) from None


class _RemoteFile(io.RawIOBase):
    """Connects when it is read, and connects again where it stands if a connection that was working drops."""

    def __init__(self, open_stream: Any, size: int) -> None:
        self._open_stream = open_stream
        self._size = size
        self._position = 0
        self._stream: IO[bytes] | None = None
        self._stream_position = 0
        self._is_random_access = False

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._is_random_access |= whence == io.SEEK_END
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, so that what is read at a time does not depend on the network."""
        view, filled, has_progressed = memoryview(buffer), 0, self._stream is not None
        while filled < len(view):
            try:
                with _explained():
                    data = self._read(len(view) - filled)
            except UnreachableError:
                self._disconnect()
                if not has_progressed:
                    raise
                has_progressed = False
                continue
            if not data:
                break
            view[filled : filled + len(data)] = data
            filled, self._position, has_progressed = filled + len(data), self._position + len(data), True
        return filled

    def close(self) -> None:
        self._disconnect()
        super().close()

    def _read(self, size: int) -> bytes:
        if self._stream is None or not 0 <= self._position - self._stream_position <= _READ_THROUGH_BYTES:
            self._disconnect()
            self._stream, self._stream_position = self._connect()
        while True:
            gap = self._position - self._stream_position
            data = self._stream.read(min(gap, _READ_THROUGH_BYTES) or size)
            self._stream_position += len(data)
            if not gap or not data:
                return data

    def _connect(self) -> tuple[IO[bytes], int]:
        """A stream, and where it stands: at this file's position or before."""
        stream = self._open_stream()
        stream.seek(self._position)
        return stream, self._position

    def _disconnect(self) -> None:
        if self._stream is not None:
            with suppress(Exception):
                self._stream.close()
        self._stream = None


class _HttpFile(_RemoteFile):
    """One streamed response at a time, since fsspec's own seekable file fails on servers that ignore ranges."""

    def __init__(self, url: str, size: int) -> None:
        from aiohttp import ClientTimeout

        timeout = ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS)
        system = fsspec.filesystem("http", client_kwargs={"timeout": timeout, "trust_env": True}, encoded="%" in url)
        # Any size spares the request that would ask for it.
        super().__init__(partial(system.open, url, "rb", block_size=0, size=1), size)
        self._version: tuple[str | None, ...] | None = None

    def measure(self) -> int:
        """The size, or 0 if the server does not tell. Signed URLs allow GET but not HEAD."""
        stream = self._open_stream(headers={"Accept-Encoding": "identity"})
        with stream:
            return stream.r.content_length or 0

    def _connect(self) -> tuple[IO[bytes], int]:
        try:
            stream = self._open_stream(headers={"Accept-Encoding": "identity", "Range": f"bytes={self._position}-"})
        except Exception as error:
            if getattr(error, "status", None) == 416:
                return io.BytesIO(), self._position
            raise
        self._stream = stream
        version = tuple(map(stream.r.headers.get, ("ETag", "Last-Modified")))
        if version != (self._version or version):
            raise UnreachableError("it changed on the server")
        self._version = version
        if stream.r.status == 206:
            return stream, self._position
        if self._is_random_access and self._size > _MAX_SKIP_WITHOUT_RANGES:
            raise InputError("this format needs a server that serves ranges of bytes: download the file")
        return stream, 0
