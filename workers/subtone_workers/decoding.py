"""The one place where users' bytes become text."""

import codecs
import io
import math
import re
from encodings import cp1252
from typing import IO, Any, NoReturn

from charset_normalizer import from_bytes

from subtone_learner.errors import InputError

HEAD_BYTES = 1 << 20
"""How much of a stream decides its encoding."""

# Among all code pages, detection takes English with a few accents for Baltic or Central European text.
_CANDIDATES = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF8)
_NOT_ASCII = bytes(range(0x80, 0x100))
_MAX_CHAOS = 0.2
# UTF-8 that Windows-1252 reads as "Ã©" or "â€™". Not "É…" and the like, which are valid in both and which people write.
_UTF_8 = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\xbf]{2}|\xf0\x9f|(?:[\xc6-\xef][\x80-\xbf]{1,2}){2}")
_UNMIXED_CP1252 = "subtone_cp1252"
_FIX = "save it as UTF-8, or name its encoding in the `encoding` setting"


def decode(data: bytes, encoding: str | None = None) -> str:
    """The text of a whole file, without a byte order mark. Line ends are left as they are."""
    return data.decode(codec_for(data, encoding), "subtone-refuse")


def open_text(
    binary: IO[bytes], encoding: str | None = None, errors: str = "subtone-refuse", newline: str | None = ""
) -> io.TextIOWrapper:
    """The streaming form of `decode`. Needs no seeking; closing the result closes `binary`."""
    buffered = io.BufferedReader(binary, HEAD_BYTES)  # type: ignore[type-var]
    head = buffered.peek(HEAD_BYTES)
    codec = codec_for(head, encoding, is_whole=len(head) < HEAD_BYTES)
    return io.TextIOWrapper(buffered, codec, errors, newline)


def codec_for(head: bytes, encoding: str | None = None, is_whole: bool = True) -> str:
    """The codec for a file that starts with `head`, which may end inside a character unless it `is_whole`."""
    encoding = encoding or _detect(head if is_whole or head.startswith(_MARKS) else head.rstrip(_NOT_ASCII))
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f"there is no encoding {encoding!r}: use a Python codec's name, such as cp1251") from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def _detect(head: bytes) -> str:
    """The first candidate that fits. Windows-1252 fits nearly any bytes, so it must also look like text."""
    head = next(filter(head.startswith, _MARKS), head)
    matches = from_bytes(head, threshold=math.inf, cp_isolation=_CANDIDATES, preemptive_behaviour=False)
    match = min(matches, key=lambda each: _CANDIDATES.index(each.encoding), default=None)
    is_unmarked_utf_16 = head[:100].count(0) > 2
    if match is None or (match.encoding == "cp1252" and match.chaos >= _MAX_CHAOS) or is_unmarked_utf_16:
        raise InputError(f"not text in UTF-8, UTF-16 or Windows-1252, or a mixture of them: {_FIX}")
    if match.encoding != "cp1252":
        return match.encoding
    _UnmixedDecoder().decode(head)
    return _UNMIXED_CP1252


class _UnmixedDecoder(cp1252.IncrementalDecoder):
    """For Windows-1252 that the user did not name. Files of two encodings are often joined into one."""

    def decode(self, input: Any, final: bool = False) -> str:
        if not input.decode(errors="ignore").isascii() and (found := _UTF_8.search(input)):
            raise InputError(f"it mixes Windows-1252 with UTF-8, as in the bytes {found[0]!r}: {_FIX}")
        return super().decode(input, final)


def _refuse(error: UnicodeError) -> NoReturn:
    assert isinstance(error, UnicodeDecodeError)
    raise InputError(f"the bytes {error.object[error.start : error.end]!r} are not {error.encoding}: {_FIX}")


codecs.register_error("subtone-refuse", _refuse)
_UNMIXED = codecs.CodecInfo(cp1252.Codec().encode, cp1252.Codec().decode, incrementaldecoder=_UnmixedDecoder)
codecs.register({_UNMIXED_CP1252: _UNMIXED}.get)
