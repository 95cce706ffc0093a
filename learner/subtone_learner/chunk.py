"""A chunk: one advance of one shard's cursor, with everything that was read on the way."""

from dataclasses import dataclass, field

from subtone_learner.sentences import Sentences

START = b""
"""The cursor of a shard that has not been read in this pass. Other cursors are opaque to all but the reader."""


@dataclass(frozen=True)
class Skip:
    """Input that was left out, or lost before it could be read."""

    source: str
    reason: str


@dataclass(frozen=True)
class Origin:
    """Where a stretch of text came from."""

    shard: str
    """The unit that has a cursor and one reader: a file, a share of an archive or a Redis stream. Holds no password."""
    start: bytes
    end: bytes
    document: str = ""
    """The one file or archive member that the text is from."""
    opening: str = ""
    """A hash of a finite document's opening text, the same in each of its chunks. Empty if it need not be unique."""
    live: bool = False
    """A live shard never ends, and keeps its cursor from pass to pass."""
    arrived_at: float | None = None
    """Unix time at which the oldest line of a live chunk was written."""
    seconds_behind: float = 0.0
    """How far a live shard's end is ahead of this chunk."""


@dataclass(frozen=True)
class Chunk:
    """May hold no sentence, when it only reports a skipped file or the end of a shard."""

    origin: Origin
    sentences: Sentences
    num_repeated: int = 0
    """Rows that an earlier chunk delivered, sent again only to head a pair that spans the two."""
    num_held_out: int = 0
    """Sentences that were read and withheld from training."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Lines removed by cleaning, counted by reason."""
    skipped: tuple[Skip, ...] = ()
