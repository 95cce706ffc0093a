"""The text that every stage is timed on: the corpus as a run would read it, with its sources interleaved."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from subtone_cluster.sources import open_reader
from subtone_workers.stream.config import StreamConfig
from subtone_workers.stream.passage import Passage
from subtone_workers.stream.sample import read_once


def passages(data: Path) -> Iterator[Passage]:
    """`Packer.chunk` makes of each what the learner is sent."""
    with closing(open_reader(StreamConfig((str(data / "corpus"),)), seed=0)) as reader:
        yield from read_once(reader)


def sentences(data: Path, count: int) -> list[str]:
    return list(islice((each.text for passage in passages(data) for each in passage.sentences), count))


def pairs(data: Path, count: int) -> list[tuple[str, str]]:
    """In reading order, so that most sentences end one pair and begin the next."""
    found = (each for passage in passages(data) for each in passage.sentences if each.previous is not None)
    return [(each.previous, each.text) for each in islice(found, count)]
