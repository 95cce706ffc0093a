"""Carries out one evaluation job. A failure becomes a report, since it must stop nothing else."""

import time
from dataclasses import dataclass

from subtone_cluster.config import RunConfig
from subtone_cluster.journal.state import Event
from subtone_cluster.run_folder import RunFolder


@dataclass(frozen=True)
class Job:
    step: int | None
    """The snapshot to score. None stands for the baselines."""
    full: bool = False


class JobRunner:
    def __init__(self, config: RunConfig, folder: RunFolder) -> None:
        from subtone_workers.evaluate.evaluator import Evaluator  # the supervisor imports Job, and needs no sklearn

        self._folder = folder
        self._evaluator = Evaluator(config.evaluate, folder.lexicon, folder.held_out)

    def run(self, job: Job) -> Event:
        began = time.monotonic()
        try:
            if job.step is None:
                result: Event = {"scores": self._evaluator.baselines()}
            else:
                result = {"scores": self._evaluator.score(self._folder.snapshot(job.step), full=job.full)}
        except Exception as error:
            result = {"scores": {}, "error": f"{type(error).__name__}: {error}"}
        return {"type": "evaluated", "seconds": round(time.monotonic() - began, 2), **result}
