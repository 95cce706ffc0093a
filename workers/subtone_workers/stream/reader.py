"""The reader: one worker's passages from all its sources, live ones first."""

from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Protocol

from subtone_learner.chunk import START
from subtone_workers.stream.files.finite import FiniteFiles
from subtone_workers.stream.passage import Passage

_PATIENCE_SECONDS = 0.02


class LiveSource(Protocol):
    def seek(self, cursors: Mapping[str, bytes]) -> None: ...
    def read(self) -> Passage | None: ...
    def close(self) -> None: ...


class Reader:
    def __init__(self, finite: FiniteFiles, live: Sequence[LiveSource] = ()) -> None:
        self._finite = _InBackground(finite) if live and not finite.exhausted else finite
        self._live = deque(live)
        self.has_live_sources = bool(live)

    @property
    def exhausted(self) -> bool:
        """Whether every finite shard of this worker has been read to its end in this pass."""
        return self._finite.exhausted

    def seek(self, cursors: Mapping[str, bytes], pass_number: int) -> None:
        """Go on from these cursors. An absent shard is at its start; one that is already there is not touched."""
        self._finite.seek(cursors, pass_number)
        for source in self._live:
            source.seek(cursors)

    def read(self, live_only: bool = False) -> Passage | None:
        """None if there is nothing now. Never waits for live text."""
        for _ in range(len(self._live)):
            self._live.rotate()
            if passage := self._live[0].read():
                return passage
        return None if live_only else self._finite.read()

    def close(self) -> None:
        self._finite.close()
        for source in self._live:
            source.close()


class _InBackground:
    """Reads in a thread, so that live text does not wait while a zip's directory loads or a server stalls."""

    def __init__(self, source: FiniteFiles) -> None:
        self._source = source
        self._thread = ThreadPoolExecutor(1, "finite-sources")
        self._pending: Future[Passage | None] | None = None
        self._cursors: dict[str, bytes] = {}
        self._pass_number = 0

    @property
    def exhausted(self) -> bool:
        return self._pending is None and self._source.exhausted

    def seek(self, cursors: Mapping[str, bytes], pass_number: int) -> None:
        if self._pending is not None:
            shards = self._source.shard_names
            if pass_number == self._pass_number and all(
                cursors.get(name, START) == self._cursors.get(name, START) for name in shards
            ):
                return
            self._pending.result()
        self._pending, self._cursors, self._pass_number = None, dict(cursors), pass_number
        self._source.seek(cursors, pass_number)

    def read(self) -> Passage | None:
        if self.exhausted:
            return None
        self._pending = self._pending or self._thread.submit(self._source.read)
        if not wait([self._pending], _PATIENCE_SECONDS).done:
            return None
        passage, self._pending = self._pending.result(), None
        if passage is not None:
            self._cursors[passage.origin.shard] = passage.origin.end
        return passage

    def close(self) -> None:
        self._thread.shutdown()
        self._source.close()
