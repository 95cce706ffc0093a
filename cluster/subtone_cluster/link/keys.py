"""One launch's CURVE keys. They travel in Ray's calls and are never written to the run folder."""

from dataclasses import dataclass, field
from typing import Self

import zmq


@dataclass(frozen=True)
class Keys:
    learner_public: bytes
    learner_secret: bytes = field(repr=False)
    worker_public: bytes
    worker_secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(*zmq.curve_keypair(), *zmq.curve_keypair())
