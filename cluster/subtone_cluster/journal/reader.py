"""Read a journal, whether its run is live, finished or dead."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from subtone_cluster.atomic import write_atomically
from subtone_cluster.journal.state import Event, RunState
from subtone_cluster.run_folder import RunFolder
from subtone_learner.errors import InputError

SUMMARY_VERSION = 1
"""Raise it whenever RunState changes: a summary of another version is rebuilt from the journal."""
_SLOW_TAIL_EVENTS = 5000


def read_events(journal: Path, offset: int = 0) -> Iterator[tuple[Event, int]]:
    """Each whole event from a byte offset on, with the offset after it. A half-written last line is left for later."""
    with journal.open("rb") as file:
        file.seek(offset)
        for line in file:
            if not line.endswith(b"\n"):
                return
            try:
                event = json.loads(line)
            except ValueError as error:
                raise InputError(f"{journal} is damaged at byte {offset}: restore it, or delete that line") from error
            offset += len(line)
            yield event, offset


class JournalReader:
    """Starts from the run's summary, so that only the journal's tail is read."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.state, self.offset = _read_summary(folder) or (RunState(), 0)

    def catch_up(self) -> RunState:
        if sum(1 for _ in self.new_events()) > _SLOW_TAIL_EVENTS:
            with contextlib.suppress(OSError):  # the folder may be somebody else's
                write_summary(self._folder, self.state, self.offset)
        return self.state

    def new_events(self) -> Iterator[Event]:
        """Each event since the last call, just before it is folded into the state."""
        for event, offset in read_events(self._folder.journal, self.offset):
            yield event
            self.state.apply(event)
            self.offset = offset


def write_summary(folder: RunFolder, state: RunState, offset: int) -> None:
    summary = {"version": SUMMARY_VERSION, "offset": offset, "state": state.to_json()}
    write_atomically(folder.summary, json.dumps(summary))


def _read_summary(folder: RunFolder) -> tuple[RunState, int] | None:
    try:
        summary = json.loads(folder.summary.read_bytes())
        if summary["version"] == SUMMARY_VERSION and summary["offset"] <= folder.journal.stat().st_size:
            return RunState.from_json(summary["state"]), summary["offset"]
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None
