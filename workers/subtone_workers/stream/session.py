"""One conversation's open end: the sentence that is still being said, and the one before it."""

import re
from dataclasses import dataclass
from zlib import crc32

from subtone_workers.stream import boundaries
from subtone_workers.stream.captions.turns import Turn
from subtone_workers.stream.cues import Sentence

SILENCE_SECONDS = 10.0
"""No sentence or pair spans a longer gap between cues, or a longer jump back in time."""
MEAN_BLOCK_SENTENCES = 16

_PAUSE_SECONDS = 2.0
_CHARACTERS_A_SECOND = 15
_MAX_PREVIOUS_LENGTH = 4096
_PUNCTUATED = re.compile(r"[.,?!…。？！，](?!\w)")
# `bareness` rises by 1 with each cue that has no punctuation and falls by 3 with any other, so that a stray full
# stop in automatic captions, or one long sentence in edited ones, does not change how they are read.
_UNPUNCTUATED = 6
_MAX_BARENESS = 12


@dataclass(slots=True)
class Session:
    name: str
    held_out_share: float
    held_out: bool = False
    """Whether the current block is held out."""
    last_hash: int = 0
    previous: str | None = None
    pieces: tuple[str, ...] = ()
    """An unfinished sentence, one piece for each cue."""
    speaker: str = ""
    start: float | None = None
    end: float = 0.0
    bareness: int = 1

    def emit(self, text: str, speaker: str, out: list[Sentence]) -> None:
        """Pair a finished sentence. Its hash with the one before decides if a block starts, and if it is held out."""
        data = text.encode()
        draw, place = divmod(crc32(data, self.last_hash), MEAN_BLOCK_SENTENCES)
        if place == 0 and self.held_out != (draw * MEAN_BLOCK_SENTENCES < self.held_out_share * 2**32):
            self.held_out = not self.held_out
            self.previous = None
        out.append(Sentence(text, self.name, speaker, self.previous, self.held_out))
        self.last_hash = crc32(data)
        self.previous = text[:_MAX_PREVIOUS_LENGTH]

    def add_whole_turns(self, turns: list[Turn], out: list[Sentence]) -> None:
        self.finish(out)
        for turn in turns:
            for text in boundaries.split_sentences(turn.text):
                self.emit(text, turn.speaker, out)

    def add_caption(self, turns: list[Turn], start: float, end: float, out: list[Sentence]) -> None:
        is_prompt = start - self.end < _PAUSE_SECONDS
        self._move_to(start, end if end > start else start + len(turns[0].text) / _CHARACTERS_A_SECOND, out)
        if _PUNCTUATED.search(turns[-1].text):
            bareness = max(self.bareness - 3, 0)
        else:
            bareness = min(self.bareness + 1, _MAX_BARENESS)
        for turn in turns:
            first, *others = boundaries.split_sentences(turn.text)
            if self.pieces and not (turn is turns[0] and self._goes_on(first, turn, is_prompt)):
                self.finish(out)
            if not self.pieces:
                self.speaker = turn.speaker
            self.pieces = (*self.pieces, first)
            for text in others:
                self._emit_joined(out)
                self.pieces = (text,)
            if boundaries.is_finished(self.pieces[-1]):
                self._emit_joined(out)
        self.bareness = bareness
        if bareness >= _UNPUNCTUATED or sum(map(len, self.pieces)) > boundaries.MAX_SENTENCE_LENGTH // 2:
            self.finish(out)

    def _move_to(self, start: float, end: float, out: list[Sentence]) -> None:
        if self.start is not None and not self.start - SILENCE_SECONDS <= start <= self.end + SILENCE_SECONDS:
            self.finish(out)
            self.previous = None
        self.start, self.end = start, end

    def finish(self, out: list[Sentence]) -> None:
        """Let go of a sentence whose end never came. Where punctuation is not in use, each cue's piece stands alone."""
        if self.bareness > len(self.pieces):
            for piece in self.pieces:
                self.emit(piece, self.speaker, out)
            self.pieces = ()
        elif self.pieces:
            self._emit_joined(out)

    def _goes_on(self, text: str, turn: Turn, is_prompt: bool) -> bool:
        if turn.speaker and turn.speaker != self.speaker:
            return False
        return boundaries.goes_on(self.pieces[-1], text, turn.is_marked and not turn.speaker, is_prompt)

    def _emit_joined(self, out: list[Sentence]) -> None:
        self.emit(boundaries.join(self.pieces), self.speaker, out)
        self.pieces = ()
