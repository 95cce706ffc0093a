"""A Redis stream as a live source.

It is read by entry id, with no consumer group: the learner's cursor alone says what has been read, so any number of
runs can share a stream. Trimming shows only in the count of entries ever added, so the cursor counts them too.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgpack
import redis

from subtone_cluster.redis.connection import connect, connect_now, parameter
from subtone_learner.chunk import START, Origin, Skip
from subtone_learner.errors import InputError
from subtone_workers.stream.config import StreamConfig
from subtone_workers.stream.cues import Cue, Sentence
from subtone_workers.stream.formats.base import MAX_LINE_CHARACTERS
from subtone_workers.stream.passage import PASSAGE_SENTENCES, Passage
from subtone_workers.stream.resumable import ResumableSplitter
from subtone_workers.stream.urls import without_password

POLL_SECONDS = 0.01
RETRY_SECONDS = 0.5

_EARLIEST_CLOCK_ID = 10**12
"""Redis makes ids from its clock, in milliseconds. Smaller ones were chosen by the client."""


class _Cursor(NamedTuple):
    num_passages: int = 0
    last_id: tuple[int, int] = (0, 0)
    num_passed: int = 0
    """Entries added up to `last_id`, whether they were read or lost."""
    splitter: bytes = b""


def stream_name(url: str) -> str:
    name = parameter(url, "stream")
    if not name:
        raise InputError(f"{without_password(url)} names no stream: add ?stream=NAME")
    return name


def open_stream(url: str) -> tuple[redis.Redis, str]:
    """A working client and the stream's key. The stream need not exist yet."""
    key, client = stream_name(url), connect_now(url)
    kind = client.type(key)
    if kind not in (b"stream", b"none"):
        client.close()
        raise InputError(f"the key of {without_password(url)} holds something other than a stream: choose another name")
    return client, key


class RedisSource:
    def __init__(self, url: str, config: StreamConfig) -> None:
        self._name, self._key, self._config = without_password(url), stream_name(url), config
        self._client = connect(url)
        self._next_poll = 0.0
        self._is_down = False
        self._move_to(START)

    def seek(self, cursors: Mapping[str, bytes]) -> None:
        packed = cursors.get(self._name, START)
        if packed != self._packed:
            self._move_to(packed)

    def read(self) -> Passage | None:
        began = time.monotonic()
        if began < self._next_poll:
            return None
        try:
            info, entries = self._fetch()
        except redis.RedisError as error:
            # A server that does not answer costs a timeout a try, which other sources should seldom wait for.
            self._next_poll = time.monotonic() + max(RETRY_SECONDS, 10 * (time.monotonic() - began))
            was_down, self._is_down = self._is_down, True
            problem = f"it cannot be read for now, and is tried until it can ({type(error).__name__})"
            return None if was_down else self._passage(self._cursor, problems=[problem])
        self._is_down = False
        passage = self._advance(info, entries)
        if passage is None:
            self._next_poll = began + POLL_SECONDS
        return passage

    def close(self) -> None:
        self._client.close()

    def _move_to(self, packed: bytes) -> None:
        self._packed, self._next_poll = packed, 0.0
        self._cursor = _Cursor(*msgpack.unpackb(packed, use_list=False)) if packed else _Cursor()
        self._splitter = ResumableSplitter(self._name, self._config, self._cursor.splitter)

    def _fetch(self) -> tuple[dict[str, Any], list[tuple[bytes, dict[bytes, bytes]]]]:
        """In one transaction, so that the counts describe the stream from which the entries came."""
        with self._client.pipeline() as transaction:
            transaction.exists(self._key)
            transaction.xinfo_stream(self._key)
            transaction.xrange(self._key, "({}-{}".format(*self._cursor.last_id), count=PASSAGE_SENTENCES)
            exists, info, entries = transaction.execute(raise_on_error=False)
        if not exists:
            return {}, []
        for answer in (info, entries):
            if isinstance(answer, Exception):
                raise answer
        return info, entries

    def _advance(self, info: dict[str, Any], entries: list[tuple[bytes, dict[bytes, bytes]]]) -> Passage | None:
        if not info:
            return None
        cursor, problems = self._cursor, []
        newest_id = _parse_id(info["last-generated-id"])
        num_added = info.get("entries-added", 0)  # Redis 6 does not count them.
        if num_added < cursor.num_passed or newest_id < cursor.last_id < (_EARLIEST_CLOCK_ID, 0):
            # Ids from the clock only grow, so what survived a server's restart is not read twice.
            last_id = cursor.last_id if cursor.last_id[0] >= _EARLIEST_CLOCK_ID else (0, 0)
            problem = "the stream was deleted or rolled back: entries that had not been read may be lost"
            return self._passage(cursor._replace(last_id=last_id, num_passed=0), problems=[problem])
        num_lost = num_added - info["length"] - cursor.num_passed
        if num_lost > 0 and (not info["length"] or _parse_id(info["first-entry"][0]) > cursor.last_id):
            problems.append(f"{num_lost:,} entries were trimmed before they were read")
            cursor = cursor._replace(num_passed=cursor.num_passed + num_lost)
        if not entries:
            return self._passage(cursor, problems=problems) if problems else None
        sentences, dropped, num_taken = self._split(entries)
        first_id, last_id = _parse_id(entries[0][0]), _parse_id(entries[num_taken - 1][0])
        num_passed = num_added if last_id == newest_id or not num_added else cursor.num_passed + num_taken
        passage = self._passage(cursor._replace(last_id=last_id, num_passed=num_passed), sentences, dropped, problems)
        if first_id[0] < _EARLIEST_CLOCK_ID:
            return passage
        behind = (newest_id[0] - last_id[0]) / 1000
        return replace(passage, origin=replace(passage.origin, arrived_at=first_id[0] / 1000, seconds_behind=behind))

    def _split(self, entries: list[tuple[bytes, dict[bytes, bytes]]]) -> tuple[list[Sentence], Counter[str], int]:
        """The sentences of as many entries as make a passage, what was dropped, and how many entries that was."""
        config = self._config
        keys = [config.text_column or "text", config.session_column or "session", config.speaker_column or "speaker"]
        sentences: list[Sentence] = []
        dropped: Counter[str] = Counter()
        num_taken = 0
        for _, fields in entries:
            if len(sentences) >= 4 * PASSAGE_SENTENCES:  # Long entries. The rest are fetched again.
                break
            num_taken += 1
            text, session, speaker = (fields.get(key.encode(), b"").decode(errors="replace") for key in keys)
            if keys[0].encode() not in fields:
                dropped[f"entry with no {keys[0]} field"] += 1
            elif len(text) + len(session) + len(speaker) > MAX_LINE_CHARACTERS:
                dropped["oversized entry"] += 1
            else:
                sentences += self._splitter.feed_all([Cue(text, session or self._name, speaker)])
        dropped.update(self._splitter.take_dropped())
        return sentences, dropped, num_taken

    def _passage(
        self,
        cursor: _Cursor,
        sentences: Sequence[Sentence] = (),
        dropped: Mapping[str, int] | None = None,
        problems: Sequence[str] = (),
    ) -> Passage:
        start, state = self._packed, self._splitter.packed_state()
        self._cursor = cursor._replace(num_passages=cursor.num_passages + 1, splitter=state)
        self._packed = msgpack.packb(self._cursor)
        origin = Origin(self._name, start, self._packed, self._name, live=True)
        return Passage(origin, list(sentences), dict(dropped or {}), tuple(Skip(self._name, each) for each in problems))


def _parse_id(entry_id: bytes) -> tuple[int, int]:
    milliseconds, sequence = entry_id.split(b"-")
    return int(milliseconds), int(sequence)
