"""SRT, WebVTT and SBV: a line of times, and text below it. Files mix their habits, so one parser reads all three."""

import html
import re
from dataclasses import dataclass

from subtone_learner.errors import InputError
from subtone_workers.stream.cues import Cue
from subtone_workers.stream.formats.base import LineFormat, clock_seconds

MAX_CUE_LINES = 1000

_TIME = r"-?\d{1,4}(?:: ?-?\w{1,4}){1,3}(?:[,.] ?-?\w{0,9})?"
TIMES = re.compile(rf"({_TIME}) *(?:(?:-{{1,4}}|–|—) ?>|,(?=\d+:\d\d:\d\d\.\w+$)) *({_TIME})")
_USUAL_TIMES = re.compile(r"(\d\d:\d\d:\d\d[,.]\d\d\d) --> (\d\d:\d\d:\d\d[,.]\d\d\d)$")
"""The same as TIMES where it matches, and quicker."""
_VTT_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION|WEBVTT)(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?(?:\s([^>]{0,200}))?>")
_ZOOM_TURN = re.compile(r"(\w[^\s:<>!?]*(?: [^\s:<>!?]+){1,4}): (.+)")


@dataclass
class SubRip(LineFormat):
    start: float | None = None
    """None above the first cue."""
    end: float | None = None
    paragraph: tuple[str, ...] = ()
    after_blank: bool = False
    is_numbered: bool = False
    is_like_zoom: bool = False
    """Zoom's WebVTT numbers its cues, and starts them with whatever people typed as their names."""
    expects_name: bool = True

    def feed(self, lines: list[str]) -> list[Cue]:
        cues: list[Cue] = []
        paragraph = list(self.paragraph)
        for line in lines:
            text = line.strip()
            if not text:
                # YouTube opens a cue with a line that holds one space.
                if paragraph or not line:
                    self._close(paragraph, cues)
                    self.after_blank = True
            elif ":" in text and (times := _USUAL_TIMES.match(text) or TIMES.match(text)):
                self._take_identifier(paragraph)
                self._close(paragraph, cues)
                self._open(times[1], times[2])
            elif len(paragraph) < MAX_CUE_LINES:
                paragraph.append(text)
            else:
                raise InputError(f"a cue has over {MAX_CUE_LINES} lines, the limit: put a blank line after each cue")
        self.paragraph = tuple(paragraph)
        return cues

    def flush(self, is_final: bool) -> list[Cue]:
        if self.after_blank and len(self.paragraph) == 1 and not is_final:
            return []  # Most likely the next cue's identifier.
        cues: list[Cue] = []
        self._close(list(self.paragraph), cues)
        self.paragraph = ()
        return cues

    def _open(self, start: str, end: str) -> None:
        """A time that cannot be read is taken from the cue before, since the text below it is still speech."""
        seconds = clock_seconds(start)
        self.start = (self.end or 0.0) if seconds is None else seconds
        self.end = clock_seconds(end) or self.start
        self.after_blank = False

    def _take_identifier(self, paragraph: list[str]) -> None:
        """Remove the line above the times, if it is the cue's number or name and not the last cue's text."""
        if self.start is None:
            self.is_numbered = bool(paragraph) and paragraph[-1].isdigit()
        if paragraph and ((self.after_blank and len(paragraph) == 1) or (self.is_numbered and paragraph[-1].isdigit())):
            paragraph.pop()

    def _close(self, paragraph: list[str], cues: list[Cue]) -> None:
        """Text below a blank line, with no times of its own, belongs to the cue above it."""
        if not paragraph:
            return
        if self.start is None:
            self.is_like_zoom |= paragraph[0] == "WEBVTT"
        elif not (self.after_blank and _VTT_BLOCK.match(paragraph[0])):
            is_stray_number = self.after_blank and paragraph[0].isdigit()
            if text := "\n".join(paragraph[is_stray_number:]):
                for who, words in self._turns(text):
                    cues.append(Cue(words, self.context.name, who, self.start, self.end))
        paragraph.clear()

    def _turns(self, text: str) -> list[tuple[str, str]]:
        if "<v" in text:
            parts = ["", *_VOICE.split(text)]
            turns = zip(parts[::2], parts[1::2], strict=True)
            self.is_like_zoom = False
            return [(html.unescape(who or "").strip(), words.strip()) for who, words in turns if words.strip()]
        if self.is_like_zoom and self.is_numbered:
            was_expected, self.expects_name = self.expects_name, ": " in text[:60]
            if was_expected and (turn := _ZOOM_TURN.fullmatch(text)):
                return [(turn[1], turn[2])]
        return [("", text)]
