"""What a launch prints at its end: what changed since step 0, and what to type next."""

import shlex
from collections.abc import Iterator

from subtone.cli.output import print_table, printable
from subtone.cli.wording import duration
from subtone_cluster.journal.state import RunState, Snapshot
from subtone_workers.evaluate.config import HELD_OUT

_HELD_OUT_MEASURES = {
    "next_sentence_loss": ("next-sentence loss", -1),
    "lexicon_agreement": ("agreement with the lexicon", 1),
    "reconstruction_loss": ("reconstruction loss", -1),
    "code_usage": ("share of codes in use", 1),
}
"""Each metric's name, and its better direction."""


def print_summary(state: RunState, run: str) -> None:
    counts = state.metrics
    print(
        f"{state.state.capitalize()} at step {state.step:,} after {duration(state.time - state.launch['time'])}. "
        f"Trained on {counts.get('pairs_trained', 0):,} pairs; read {counts.get('pairs_admitted', 0):,}."
    )
    if state.num_skipped:
        print(f"Skipped inputs: {state.num_skipped:,}. `subtone status` lists them.")
    scored = [snapshot for snapshot in state.kept_snapshots if snapshot.scores]
    if len(scored) > 1 and scored[0].step == 0:
        best = state.best_snapshot()
        shown = [scored[0], *([best] if best in scored[1:-1] else []), scored[-1]]
        header = [
            "",
            *(f"step {each.step:,}" + (" (best)" if state.tasks and each is best else "") for each in shown),
            "",
        ]
        print()
        print_table(header, _rows(state, shown))
    if state.snapshots and not any(HELD_OUT in snapshot.scores for snapshot in state.snapshots):
        print("No held-out text was scored. With a small corpus, raise stream.held_out_share in a new run.")
    _print_next_steps(state, run)


def _rows(state: RunState, shown: list[Snapshot]) -> Iterator[list[object]]:
    measures = [(task, "mean_recall", f"{task}: mean recall", 1) for task in state.tasks]
    measures += [(HELD_OUT, key, f"held-out text: {name}", sign) for key, (name, sign) in _HELD_OUT_MEASURES.items()]
    for task, metric, name, sign in measures:
        values = [snapshot.scores.get(task, {}).get(metric) for snapshot in shown]
        if values[0] is None or values[-1] is None:
            continue
        change = round(values[-1], 3) - round(values[0], 3)
        verdict = f"{change:+.3f} {'better' if change * sign > 0 else 'worse'}" if change else "no change"
        interval = [shown[-1].scores[task].get(f"{metric}_{end}") for end in ("low", "high")]
        if change and interval[0] is not None and interval[1] is not None and interval[0] <= values[0] <= interval[1]:
            verdict += ", within the noise"
        yield [name, *values, verdict]


def _print_next_steps(state: RunState, run: str) -> None:
    quoted = shlex.quote(run)
    steps = [
        (f"subtone monitor {quoted}", "the dashboard"),
        (f"subtone snapshots {quoted}", "every snapshot's scores"),
    ]
    if state.tasks:
        steps.append((f"subtone compare {quoted} {quoted}@0", "is the best one really better than step 0?"))
    else:
        steps.append((f"subtone evaluate {quoted} TABLE", "score it on your own labels"))
    steps.append((f"subtone embed {quoted} TEXTS --out vectors.npy", f"or in Python, subtone.load({run!r}).encode"))
    print("\nNext:")
    width = max(len(command) for command, _ in steps)
    for command, purpose in steps:
        print(printable(f"  {command:{width}}  # {purpose}"))
    print("To train on, run the same `subtone run` command again, with more --minutes or --steps.")
