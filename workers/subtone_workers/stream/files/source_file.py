"""One file of a source, local or remote, and what its name says about it."""

# Paths stay strings, since pathlib takes several times as long over 100,000 files.
# ruff: noqa: PTH116, PTH122, PTH123

import os
from collections.abc import Callable
from typing import IO, NamedTuple

COMPRESSIONS = (".gz", ".bz2", ".xz")
_SHORT_FORMS = {".tgz": (".tar", ".gz"), ".tbz2": (".tar", ".bz2"), ".txz": (".tar", ".xz")}


class Stamp(NamedTuple):
    """Differs once a local file has been written to or replaced."""

    size: int
    modified_ns: int


class SourceFile(NamedTuple):
    name: str
    """As it may be shown: printable, and with no password."""
    path: str
    size: int
    open_remote: Callable[[], IO[bytes]] | None = None

    def open(self) -> IO[bytes]:
        return self.open_remote() if self.open_remote else open(self.path, "rb", buffering=0)

    def stamp(self) -> Stamp | None:
        """None if the file is remote, or gone."""
        try:
            status = None if self.open_remote else os.stat(self.path)
        except OSError:
            return None
        return status and Stamp(status.st_size, status.st_mtime_ns)


class UnreachableError(Exception):
    """A remote file cannot be read now. Not an OSError, which archive readers would report as a corrupt file."""


def suffixes_of(path: str) -> tuple[str, str]:
    """The format's suffix and the compression's, in lower case: ("", "") if there are none."""
    stem, suffix = os.path.splitext(path.lower())
    if suffix in COMPRESSIONS:
        return os.path.splitext(stem)[1], suffix
    return _SHORT_FORMS.get(suffix, (suffix, ""))


def is_hidden(name: str) -> bool:
    """Left by systems and editors: .DS_Store, ._film.srt, and the lock file of an open Word document."""
    return name.startswith((".", "~$", "__MACOSX")) and name not in (".", "..")


def shown(name: str) -> str:
    """File names need not be valid text, and cursors and messages must be."""
    return name.encode(errors="backslashreplace").decode()
