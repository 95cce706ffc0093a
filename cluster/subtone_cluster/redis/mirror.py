"""Copies a run's journal to Redis, and commands from Redis to the run's inbox.

The mirror remembers nothing of what it sent. Each round it asks the server for its last event and goes on from there,
so a server that comes back empty, stale or whole ends with every event once.
"""

import contextlib
import time
from collections.abc import Callable
from itertools import islice
from typing import Any
from urllib.parse import quote

import redis

from subtone_cluster.commands import Command, post
from subtone_cluster.journal.reader import JournalReader
from subtone_cluster.redis.connection import connect, parameter
from subtone_cluster.redis.keys import NAMES, Keys
from subtone_cluster.run_folder import RunFolder
from subtone_workers.stream.urls import without_password

_EVENTS_PER_ROUND = 2000
_ALIVE_SECONDS = 15
_LAST_TRY_SECONDS = 5.0


class Mirror:
    def __init__(self, url: str, folder: RunFolder, notify: Callable[[str], None]) -> None:
        state = JournalReader(folder).catch_up()
        self._client: Any = connect(url)
        self._folder, self._notify, self._server = folder, notify, without_password(url).partition("?")[0]
        self._name = (parameter(url, "run") or state.name).encode(errors="replace").decode()
        self._keys, self._launch = Keys(f"{self._name}:{state.run_id}"), state.launch["seq"]
        self._announced = self._is_down = False

    def catch_up(self) -> bool:
        """One round. True if Redis then holds the whole journal."""
        try:
            self._client.set(self._keys.alive, 1, ex=_ALIVE_SECONDS)
            self._copy_summary()
            is_whole = self._copy_events()
            self._register()
            self._take_commands()
        except redis.RedisError as error:
            if not self._is_down:
                self._notify(f"Cannot mirror to {self._server} ({error}). Training goes on; the mirror will catch up.")
            self._is_down = True
            return False
        if self._is_down:
            self._notify(f"{self._server} is back.")
        self._is_down = False
        return is_whole

    def close(self) -> None:
        deadline = time.monotonic() + _LAST_TRY_SECONDS
        while not (is_whole := self.catch_up()) and not (self._is_down and time.monotonic() > deadline):
            time.sleep(0.2 if self._is_down else 0)
        if is_whole:
            with contextlib.suppress(redis.RedisError):
                self._client.unlink(self._keys.alive)
        else:
            self._notify(f"{self._server} lacks this run's last events. The next launch with --redis sends them.")
        self._client.close()

    def _copy_summary(self) -> None:
        if self._folder.summary.exists():
            stamp = b"%d" % self._folder.summary.stat().st_mtime_ns
            if self._client.hget(self._keys.summary, "stamp") != stamp:
                self._client.hset(
                    self._keys.summary, mapping={"stamp": stamp, "text": self._folder.summary.read_bytes()}
                )

    def _copy_events(self) -> bool:
        seq, offset = self._position()
        with self._folder.journal.open("rb") as file:
            file.seek(offset)
            lines = [line for line in islice(file, _EVENTS_PER_ROUND) if line.endswith(b"\n")]
        batch = self._client.pipeline(transaction=True)
        for line in lines:
            seq, offset = seq + 1, offset + len(line)
            batch.xadd(self._keys.journal, {"event": line[:-1], "offset": offset}, id=f"{seq}-0")
        batch.execute()
        return len(lines) < _EVENTS_PER_ROUND

    def _position(self) -> tuple[int, int]:
        """The last event in Redis, and the offset after it. A stream that is not the journal's start is deleted."""
        key = self._keys.journal
        length, newest = self._client.pipeline(transaction=True).xlen(key).xrevrange(key, count=1).execute()
        for entry, fields in newest:
            line, offset = fields.get(b"event", b"") + b"\n", int(fields.get(b"offset", 0))
            with self._folder.journal.open("rb") as file:
                file.seek(max(0, offset - len(line)))
                if entry == b"%d-0" % length and file.read(len(line)) == line:
                    return length, offset
        self._client.unlink(key)
        return 0, 0

    def _register(self) -> None:
        """A name passes to a new run only when the run that had it is no longer live."""
        own = self._keys.run_key
        holder = (self._client.hget(NAMES, self._name) or b"").decode()
        is_taken = holder not in ("", own) and self._client.exists(Keys(holder).alive)
        if holder != own and not is_taken:
            self._client.hset(NAMES, self._name, own)
        if not self._announced:
            self._announced = True
            location = f"{self._server}?run={quote(own if is_taken else self._name, safe=':')}"
            self._notify(f"From any machine: subtone status '{location}'")

    def _take_commands(self) -> None:
        for entry, fields in self._client.xrange(self._keys.commands, count=100):
            name, value, id, launch = (
                fields.get(key, b"").decode(errors="replace") for key in (b"name", b"value", b"id", b"launch")
            )
            if launch == str(self._launch):  # an old `stop` is not meant for this launch
                post(self._folder, Command(name, value, id))
            self._client.xdel(self._keys.commands, entry)
