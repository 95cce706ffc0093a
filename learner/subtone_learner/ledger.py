"""The ledger decides which chunks are admitted, so that each sentence is admitted exactly once a pass."""

from dataclasses import dataclass, field

from subtone_learner.chunk import START, Origin, Skip


@dataclass
class Ledger:
    pass_number: int = 0
    finite_cursors: dict[str, bytes] = field(default_factory=dict)
    live_cursors: dict[str, bytes] = field(default_factory=dict)
    documents_by_opening: dict[str, str] = field(default_factory=dict)

    @property
    def cursors(self) -> dict[str, bytes]:
        return self.finite_cursors | self.live_cursors

    def advance(self, origin: Origin) -> bool:
        """Move the shard's cursor to the chunk's end. False, with no change, if the chunk starts elsewhere."""
        cursors = self.live_cursors if origin.live else self.finite_cursors
        if cursors.get(origin.shard, START) != origin.start:
            return False
        cursors[origin.shard] = origin.end
        return True

    def skip_if_repeated(self, origin: Origin) -> Skip | None:
        """Why the chunk's document is left out, if an earlier one has the same opening text."""
        if not origin.opening:
            return None
        first = self.documents_by_opening.setdefault(origin.opening, origin.document)
        return None if first == origin.document else Skip(origin.document, f"its opening repeats that of {first}")

    def begin_next_pass(self) -> None:
        self.pass_number += 1
        self.finite_cursors.clear()
