"""From a cue's visible lines to what each speaker says in it."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from subtone_workers.stream.captions import non_speech
from subtone_workers.stream.captions.markup import mend_scanning_errors

_UNUSUAL = re.compile(r"[^\w\s.,?!'\"’$%;-]")
_NEW_TURN = re.compile(r"^(?:[-–—‐]+(?!\d\S* [a-z])|>+(?= |[A-Z])|<(?= )) ?(?:- ?)?")
_MID_LINE_TURN = re.compile(r" (?=>>)|(?<=[.?!…\"♪]) (?=[-–—] ?[^\s-])|(?<=[.?!]) (?=[A-Z]{3,}: [A-Z])|(?<=--) (?=- )")
_DASH_BEFORE_CAPITAL = re.compile(r"(?<=\w) (?=- (?!I\b)[A-Z])")
_LABEL = re.compile(r"([^\W\d_][\w.'’ #&-]{0,39}?)(?: \([^()]{1,30}\))? ?:(?: |$|(?=[A-Z\"]))")
_ROLE = re.compile(
    r"(?:speaker|user|person|man|woman|boy|girl|agent|customer|caller|client|patient|therapist|counsell?or"
    r"|interviewer|interviewee|participant|narrator|announcer)(?:[ _]#?\w{1,2})?",
    re.IGNORECASE,
)
_NOT_NAMES = frozenset(
    """a.k.a also and answer attention breaking btw but caution chapter conclusion correction danger date easy edit
    example fact finally first fun fyi good here hey hint i imo important it last lesson like listen look meaning
    moral my nb next no note notice now number oh ok okay one option or p.s. plan plus problem ps question quote re
    reason remember reminder result right rule say second see so source spoiler step subject sure ten that the then
    third this three til time tip title to translation two update verdict wait wanted warning we well yeah yes
    you""".split()  # noqa: SIM905
)
_NAME_PARTICLES = frozenset({"de", "del", "der", "da", "di", "la", "van", "von", "bin", "al", "and", "&"})
_SPACE_BEFORE_MARK = re.compile(r" (?=[,.?!;]+(?: |$))|(?<=,) ?,|^[,.;:?!] ")
_BROKEN_WORD = re.compile(r"(?<=[a-z]{2}-)\n(?=[a-z])")
_PUNCTUATION = " .,;:?!…-–—'\"’“”¡¿*"


class Turn(NamedTuple):
    text: str
    speaker: str
    is_new: bool
    """Whether a dash, a name or lost text shows that it does not go on from what came before."""


@dataclass(slots=True)
class Cleaner:
    """Cleans one document's cues, and remembers the habits that tell a name or a description from speech."""

    names_turns: bool = True
    """Whether the last turn began with something like a name, as in a transcript."""
    in_capitals: bool = False
    """Whether the last speech was in capitals, as all of it is in some broadcasts."""
    dropped: Counter[str] = field(default_factory=Counter)

    def turns(self, lines: list[str], speaker: str, is_caption: bool) -> list[Turn]:
        text = "\n".join(lines)
        if non_speech.is_advert(text, is_caption):
            self.dropped["advert"] += len(lines)
            return []
        if is_caption and not self.in_capitals and (lines[0].isupper() or lines[-1].isupper()):
            text = self._count("sound", text, non_speech.without_descriptions_in_capitals(text))
        text = mend_scanning_errors(text, is_caption)
        if _UNUSUAL.search(text):
            text = self._count("sound", text, non_speech.without_descriptions(text, is_caption))
            turns = self._split(non_speech.with_notes(text, is_caption), speaker, is_caption)
        elif "-" in text:
            turns = self._split(text, speaker, is_caption)
        else:
            self.names_turns = False
            turns = [Turn(text, speaker, False)]
        spoken = [Turn(said, who, is_new) for text, who, is_new in turns if (said := self._tidy(text, is_caption))]
        if spoken:
            self.in_capitals = spoken[-1].text.isupper() and len(spoken[-1].text) > 4
        return spoken

    def _split(self, text: str, speaker: str, is_caption: bool) -> list[Turn]:
        turns: list[Turn] = []
        follows_loss = has_label = False
        for line in _at_changes_of_speaker(text):
            if "\ufffd" in line:
                self.dropped["undecodable"] += 1
                follows_loss = True
                continue
            mark = _NEW_TURN.match(line)
            if mark:
                line = line[mark.end() :]
            name = ""
            if ":" in line and (label := _LABEL.match(line)):
                has_label = True
                starts_sentence = bool(mark) or not turns or not turns[-1].text[-1:].isalnum()
                if _is_name(label[1], starts_sentence and not speaker and (is_caption or self.names_turns)):
                    name, line = label[1], line[label.end() :]
                    if not mark and turns and name.isupper() and turns[-1].text.replace(" ", "").isalpha():
                        name = f"{turns.pop().text} {name}" if turns[-1].text.isupper() else name
            is_new = bool(mark or name or follows_loss)
            if is_new or not turns:
                turns.append(Turn(line, name or speaker, is_new))
            else:
                turns[-1] = turns[-1]._replace(text=f"{turns[-1].text}\n{line}")
            follows_loss = False
        self.names_turns = has_label
        return turns

    def _tidy(self, text: str, is_caption: bool) -> str:
        if "♪" in text:
            text = self._count("song", text, non_speech.without_song(text, is_caption))
        if "\n" in text:
            text = (_BROKEN_WORD.sub("", text) if "-\n" in text else text).replace("\n", " ").strip()
        if is_caption and ("<" in text or ">" in text):
            text = re.sub(r"<(?=[a-zA-Z])([^<>]*?) ?>", r"\1", text)
        if " ." in text or " ," in text or " ?" in text or " !" in text or text[:1] in ",.;:?!":
            text = _SPACE_BEFORE_MARK.sub("", text)
        return text if text.strip(_PUNCTUATION) else ""

    def _count(self, reason: str, before: str, after: str) -> str:
        if after != before:
            self.dropped[reason] += 1
        return after


def _at_changes_of_speaker(text: str) -> list[str]:
    if "  " in text:
        text = re.sub("  +", " ", text)
    if " -" in text or " >>" in text or ":" in text or not text.isascii():
        if text.startswith("-"):
            text = _DASH_BEFORE_CAPITAL.sub("\n", text)
        text = _MID_LINE_TURN.sub("\n", text)
    return [stripped for line in text.split("\n") if (stripped := line.strip())]


def _is_name(label: str, expected: bool) -> bool:
    """Capitals and roles are names anywhere. "Avengers:" or "Mary:" is one only where a name is `expected`."""
    words = label.split()
    if _ROLE.fullmatch(label):
        return True
    if len(words) > 4 or words[0].lower() in _NOT_NAMES:
        return False
    if label.isupper():
        return len(label) > 1 or expected
    return expected and all(not word[0].islower() or word in _NAME_PARTICLES for word in words)
