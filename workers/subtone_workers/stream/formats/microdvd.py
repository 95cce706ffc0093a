"""MicroDVD: `{first frame}{last frame}text|second line`."""

import re
from dataclasses import dataclass

from subtone_workers.stream.cues import Cue
from subtone_workers.stream.formats.base import LineFormat

FRAMES = re.compile(r"\{ *(\d{1,9}) *\} *\{ *(\d{0,9}) *\}")
_FRAME_RATE = re.compile(r"[1-9]\d{1,2}(?:[.,]\d+)?")
_STYLES = re.compile(r"\{[^{}]*\}|^/", re.MULTILINE)


@dataclass
class MicroDvd(LineFormat):
    frames_per_second: float = 23.976
    """Few files state it. Times only find silences, so the commonest rate is close enough."""

    def feed(self, lines: list[str]) -> list[Cue]:
        cues = []
        for line in filter(None, map(str.strip, lines)):
            frames = FRAMES.match(line)
            if frames is None:
                self.context.dropped["malformed line"] += 1
                continue
            first, last, text = int(frames[1]), int(frames[2] or frames[1]), line[frames.end() :]
            if last <= 1 and _FRAME_RATE.fullmatch(text):
                self.frames_per_second = float(text.replace(",", "."))
            else:
                text = _STYLES.sub("", text.replace("|", "\n"))
                start, end = first / self.frames_per_second, last / self.frames_per_second
                cues.append(Cue(text, self.context.name, "", start, end))
        return cues
