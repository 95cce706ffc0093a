"""SAMI: loose HTML in which each `<SYNC Start=ms>` replaces the text on screen."""

import re
from collections.abc import Iterator
from typing import IO

from subtone_workers.stream.cues import Cue
from subtone_workers.stream.formats.base import Context, read_text

_SECONDS_ON_SCREEN = 7.0
"""The longest that a cue is taken to last, since many files never clear the screen."""

_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_SYNC = re.compile(r"""<sync\s+start\s*=\s*["']?(\d{1,12})[^<>]*>""", re.IGNORECASE)
_PARAGRAPH = re.compile(r"<p\b([^<>]*)>", re.IGNORECASE)
_CLASS = re.compile(r"""class\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SPEAKER_ID = re.compile(r"""\bid\s*=\s*["']?source""", re.IGNORECASE)
_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_FRAME = re.compile(r"</(?:p|sync|body|sami)>|&nbsp;?", re.IGNORECASE)


def read_sami(file: IO[bytes], context: Context) -> Iterator[Cue]:
    """Each language class is a session of its own, so that no pair joins a line to its translation."""
    syncs = _SYNC.split(_COMMENT.sub("", read_text(file, context)))[1:]
    tracks: dict[str, list[tuple[float, str, str]]] = {}
    speakers: dict[str, str] = {}
    for milliseconds, body in zip(syncs[::2], syncs[1::2], strict=True):
        parts = ["", *_PARAGRAPH.split(body)]
        for attributes, markup in zip(parts[::2], parts[1::2], strict=True):
            language = found[1].upper() if (found := _CLASS.search(attributes)) else ""
            text = _BREAK.sub("\n", " ".join(_FRAME.sub(" ", markup).split()))
            if _SPEAKER_ID.search(attributes):
                speakers[language] = text
            elif text or attributes:
                tracks.setdefault(language, []).append((int(milliseconds) / 1000, speakers.get(language, ""), text))
    for language, track in tracks.items():
        session = context.name if len(tracks) == 1 else f"{context.name}#{language}"
        next_starts = [start for start, _, _ in track[1:]] + [float("inf")]
        for (start, speaker, text), next_start in zip(track, next_starts, strict=True):
            if text:
                yield Cue(text, session, speaker, start, min(next_start, start + _SECONDS_ON_SCREEN))
