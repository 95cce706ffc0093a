"""Whisper's JSON, as OpenAI's command and API, WhisperX, whisper.cpp and the transformers pipeline write it."""

import json
from collections.abc import Iterator
from typing import IO, Any

from subtone_learner.errors import InputError
from subtone_workers.rows import find_column
from subtone_workers.stream.cues import Cue
from subtone_workers.stream.formats.base import Context, read_text
from subtone_workers.stream.formats.tables import SESSION_COLUMNS, cues_of_json, without_surrogates


def read_json(file: IO[bytes], context: Context) -> Iterator[Cue]:
    """A transcript, or else a table: a list of records."""
    text = read_text(file, context)
    try:
        value = json.loads(text)
    except ValueError as error:
        raise InputError(f"not valid JSON ({error})") from None
    match value:
        case {"segments": [*segments]} | {"transcription": [*segments]} | {"chunks": [*segments]}:
            return (_cue(segment, context) for segment in segments)
        case [{"text": str(), "start": int() | float()} as first, *_] if not find_column(first, SESSION_COLUMNS):
            return (_cue(segment, context) for segment in value)
    return cues_of_json(json.dumps(value), context)


def _cue(segment: Any, context: Context) -> Cue:
    try:
        if "offsets" in segment:
            times = [segment["offsets"][key] / 1000 for key in ("from", "to")]
        else:
            times = segment.get("timestamp") or [segment.get("start"), segment.get("end")]
        start, end = (None if time is None else float(time) for time in times)
        text, speaker = segment["text"].strip(), str(segment.get("speaker") or "")
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"the segment {str(segment)[:60]} lacks its text, or its times in seconds") from None
    return Cue(without_surrogates(text), context.name, without_surrogates(speaker), start, end or start)
