"""Speakers' names before a colon, told from speech such as "Note:" or "He said:"."""

import re
from enum import IntEnum

LABEL = re.compile(r"([^\W\d_][\w.,'’ #&@-]{0,39}?)(?: \([^()]{1,30}\))?(?<!\d(?=: \d)):(?: |$|(?=[A-Z\"][^:]))")

_ROLE = re.compile(
    r"(?:speaker|user|person|man|woman|boy|girl|agent|customer|caller|client|patient|therapist|counsell?or"
    r"|interviewer|interviewee|participant|narrator|announcer)(?:[ _]#?\w{1,2})?|both(?: \w+)?",
    re.IGNORECASE,
)
_SPEECH = re.compile(
    r"(?:a|also|and|answer|attention|breaking|btw|but|caution|chapter|conclusion|correction|danger|date|dear|easy|edit"
    r"|example|fact|finally|first|fun|fyi|good|here|hey|hint|i|imo|important|it|last|lesson|like|listen|look"
    r"|meaning|moral|my|nb|next|no|note|notice|now|number|oh|ok|okay|one|only|option|or|p\.s\.|plan|plus|problem|ps"
    r"|question|quote|re|reason|remember|reminder|result|review|right|rule|say|second|see|so|source|spoiler|step"
    r"|subject|summary|sure|that|the|then|there|they|third|this|three|til|time|tip|title|to|translation|two|update"
    r"|verdict|wait|wanted|warning|we|well|what|yeah|yes|you)(?![\w-]).*|.* (?:said|says?|is|was|this|me|you|means)"
)
_PARTICLES = frozenset({"de", "del", "der", "da", "di", "la", "van", "von", "bin", "al", "and", "&"})
_MAX_WORDS = 6


class Expect(IntEnum):
    """How much a label may differ from a plain name and still be taken for one."""

    CAPITALS = 0
    """`MARY:`, or a role such as `Speaker 2:`."""
    TITLE_CASE = 1
    """`Mary Shaw:`, which in a chat may be a film's title."""
    ANY_CASE = 2
    """`mary.shaw:`, as people name themselves in meetings."""


def is_name(label: str, expect: Expect) -> bool:
    if _ROLE.fullmatch(label):
        return True
    words = label.split()
    if len(words) > _MAX_WORDS or (_SPEECH.fullmatch(label.lower()) and label != "A"):
        return False
    if label.isupper() and len(label) > 1:
        return True
    if all(not word[0].islower() or word in _PARTICLES for word in words):
        return expect >= Expect.TITLE_CASE
    return expect == Expect.ANY_CASE and len(words) <= 2
