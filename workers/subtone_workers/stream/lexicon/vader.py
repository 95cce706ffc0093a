"""The default lexicon: VADER's word list (Hutto and Gilbert, MIT licence), less what misleads in dialogue."""

import re
from importlib.resources import files

from subtone_workers.stream.lexicon.entries import Entries, from_scores

MIN_STRENGTH = 0.375

# VADER also rates numbers, initials and hundreds of rare emoticons, which in dialogue are something else.
_USABLE = re.compile(r"[a-z][a-z' -]{2,}|[:;]'?-?[()]|:D|<3")

_FILLERS = "like yeah yes no well okay please".split()


def read_vader() -> Entries:
    lines = files("vaderSentiment").joinpath("vader_lexicon.txt").read_text("utf-8").splitlines()
    rows = (line.split("\t") for line in lines if line)
    entries = from_scores([(word, float(score)) for word, score, *_ in rows if _USABLE.fullmatch(word)])
    for filler in _FILLERS:
        entries.strengths[filler] = {}
    return entries
