"""Cues in, paired sentences out. What comes out depends on the cues alone, never on where reading stopped."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

from subtone_workers.stream.captions.markup import visible_lines
from subtone_workers.stream.captions.rolling import Screen
from subtone_workers.stream.captions.turns import Cleaner
from subtone_workers.stream.cues import Cue, Sentence
from subtone_workers.stream.session import Session

MAX_OPEN_SESSIONS = 1024
"""Past this many interleaved sessions the one that spoke least recently is closed, which costs it one pair."""

# The state travels in every cursor, so few sessions are kept where they come one after another.
_OPEN_SESSIONS_IN_ORDER = 64
_STREAK_IN_ORDER = 4

_session_values = attrgetter(*(field.name for field in fields(Session)))
_screen_values = attrgetter(*(field.name for field in fields(Screen)))


class Splitter:
    """For one document or live shard, whose sessions may interleave."""

    def __init__(self, held_out_share: float, whole_rows: bool, state: Any = None) -> None:
        self._held_out_share = held_out_share
        self._whole_rows = whole_rows
        sessions, screen, habits, streak, interleaved = state or ((), (), (), 0, False)
        self._streak: int = streak  # Cues in a row from the current session.
        self._interleaved: bool = interleaved
        self._sessions = {values[0]: Session(*values) for values in sessions}
        self._current = next(reversed(self._sessions.values()), None)
        self._screen = Screen(*screen)
        self._cleaner = Cleaner(*habits)

    def feed(self, cue: Cue) -> list[Sentence]:
        """The sentences that this cue completes. Only a timed cue can leave one open."""
        out: list[Sentence] = []
        text, name, speaker, start, end = cue
        session = self._current
        if session is None or session.name != name:
            session = self._switch_to(name, out)
        self._streak += 1
        lines = visible_lines(text, start is not None)
        if not lines:
            return out
        if start is None:
            if self._whole_rows:
                self._keep_whole(" ".join(lines), speaker, session, out)
            else:
                session.add_whole_turns(self._cleaner.turns(lines, speaker, False), out)
            return out
        end = start if end is None else end
        new_lines = self._screen.show(lines, start, end)
        if len(new_lines) < len(lines):
            self._cleaner.dropped["repeat"] += len(lines) - len(new_lines)
        if new_lines and (turns := self._cleaner.turns(new_lines, speaker, True)):
            session.add_caption(turns, start, end, out)
        return out

    def flush(self) -> list[Sentence]:
        """The open sentences, as they stand. Feeding may go on, and pairs with them."""
        out: list[Sentence] = []
        for session in self._sessions.values():
            session.finish(out)
        return out

    def state(self) -> Any:
        """What a new Splitter needs to go on from here: bounded, and ready for msgpack."""
        sessions = [_session_values(session) for session in self._sessions.values()]
        habits = (self._cleaner.names_turns, self._cleaner.in_capitals)
        return sessions, _screen_values(self._screen), habits, self._streak, self._interleaved

    def take_dropped(self) -> dict[str, int]:
        """What cleaning removed since the last call, counted by reason."""
        dropped = dict(self._cleaner.dropped)
        self._cleaner.dropped.clear()
        return dropped

    def _keep_whole(self, text: str, speaker: str, session: Session, out: list[Sentence]) -> None:
        if "\ufffd" in text:
            self._cleaner.dropped["undecodable"] += 1
        else:
            session.emit(text, speaker, out)

    def _switch_to(self, name: str, out: list[Sentence]) -> Session:
        session = self._sessions.pop(name, None)
        if session is not None:
            self._interleaved = True
        elif self._current is None:
            session = Session(name, self._held_out_share)
        else:
            # Going on with the document's current block gives short sessions their share of held-out text.
            session = Session(name, self._held_out_share, self._current.held_out, self._current.last_hash)
        in_order = not self._interleaved and self._streak >= _STREAK_IN_ORDER
        while len(self._sessions) >= (_OPEN_SESSIONS_IN_ORDER if in_order else MAX_OPEN_SESSIONS):
            self._sessions.pop(next(iter(self._sessions))).finish(out)
        self._sessions[name] = self._current = session
        self._streak = 0
        self._screen = Screen()
        return session
