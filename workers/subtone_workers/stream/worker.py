"""Which worker reads which shard."""

from hashlib import blake2b
from typing import NamedTuple


class Worker(NamedTuple):
    number: int = 0
    num_workers: int = 1

    def owns(self, name: str, share: int = 0) -> bool:
        """By name alone, so that workers agree even when they list a changing folder at different times."""
        if self.num_workers == 1:
            return True
        first = int.from_bytes(blake2b(name.encode(), digest_size=4).digest())
        return (first + share) % self.num_workers == self.number
