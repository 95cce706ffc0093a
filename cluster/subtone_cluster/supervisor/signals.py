"""Ctrl-C and SIGTERM ask for a checkpoint and a clean end, instead of interrupting whatever is running."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopSignals:
    def __init__(self) -> None:
        self.received = False
        self.in_a_hurry = False
        """After SIGTERM or a second Ctrl-C, the last snapshot is left for the next launch to score."""

    @contextmanager
    def handled(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        before = [signal.signal(number, self._receive) for number in _SIGNALS]
        try:
            yield
        finally:
            for number, handler in zip(_SIGNALS, before, strict=True):
                signal.signal(number, handler)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.in_a_hurry = self.received or number == signal.SIGTERM
        self.received = True
