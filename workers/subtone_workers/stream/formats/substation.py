"""ASS and SSA. Only `Dialogue:` lines are speech, and not those that draw shapes."""

import re
from dataclasses import dataclass

from subtone_workers.stream.cues import Cue
from subtone_workers.stream.formats.base import LineFormat, clock_seconds

_OVERRIDES = re.compile(r"\{[^{}]*\}")
_DRAWING = re.compile(r"\\p[1-9]")


@dataclass
class SubStation(LineFormat):
    fields: tuple[str, ...] = ("layer", "start", "end", "style", "name", "left", "right", "vertical", "effect", "text")

    def feed(self, lines: list[str]) -> list[Cue]:
        cues = []
        for line in lines:
            kind, _, values = line.partition(":")
            kind = kind.strip().lower()
            if kind == "format" and values.strip().lower().endswith("text"):
                self.fields = tuple(name.strip() for name in values.lower().split(","))
            elif kind == "dialogue":
                event = dict(zip(self.fields, values.split(",", len(self.fields) - 1), strict=False))
                if "text" not in event:
                    self.context.dropped["malformed line"] += 1
                elif not _DRAWING.search(event["text"]):
                    cues.append(self._cue(event))
        return cues

    def _cue(self, event: dict[str, str]) -> Cue:
        text = _OVERRIDES.sub("", event["text"]).replace("\\N", "\n").replace("\\n", "\n").replace("\\h", " ")
        speaker = event.get("name", event.get("actor", "")).strip()
        start, end = (clock_seconds(event.get(key, "")) for key in ("start", "end"))
        return Cue(text, self.context.name, speaker, start, end)
