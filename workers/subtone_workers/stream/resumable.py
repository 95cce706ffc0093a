"""A splitter as sources use it: set up from the stream's settings, with its state in a cursor."""

from collections.abc import Iterable

import msgpack

from subtone_workers.stream.config import StreamConfig
from subtone_workers.stream.cues import Cue, Sentence
from subtone_workers.stream.splitter import Splitter


class ResumableSplitter(Splitter):
    def __init__(self, document: str, config: StreamConfig, packed_state: bytes) -> None:
        state = msgpack.unpackb(packed_state) if packed_state else None
        super().__init__(config.held_out_share, config.whole_rows, state)
        self._unpaired_session = document if config.whole_rows else None

    def feed_all(self, cues: Iterable[Cue]) -> list[Sentence]:
        """Whole rows form no pairs, unless they name a session of their own."""
        sentences = []
        for cue in cues:
            if cue.session == self._unpaired_session and cue.start is None:
                sentences += [each._replace(previous=None) for each in self.feed(cue)]
            else:
                sentences += self.feed(cue)
        return sentences

    def packed_state(self) -> bytes:
        packed: bytes = msgpack.packb(self.state())
        return packed
