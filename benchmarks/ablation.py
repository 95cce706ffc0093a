"""What the affect task adds: λ = 1 against λ = 0.5, in serial runs of a fixed number of steps.

    python -m benchmarks.ablation DATA OUT [--presets paper adapt] [--seeds 1 2 3]

DATA is the folder of public data sets. Runs and scores stay in OUT, and finished ones are not repeated.
"""

import argparse
import json
import statistics
from pathlib import Path

from benchmarks.quality import scores
from benchmarks.shell import command

STEPS = {"paper": 500, "adapt": 200}

Scores = dict[str, tuple[float, ...]]


def scores_of(preset: str, lambda_: str, seed: int, options: argparse.Namespace) -> Scores:
    steps = options.steps or STEPS[preset]
    run = options.out / f"{preset}-{steps}-lambda{lambda_}-seed{seed}"
    saved = Path(f"{run}.json")
    if not saved.exists():
        # The VQ-VAE sends no gradient to the embedding, so it is left out to save time.
        settings = [f"seed={seed}", "train.vq_weight=0", f"run.snapshot_steps={steps}", "monitor.dashboard=false"]
        command(
            *("run", options.data / "corpus", "--out", run, "--serial", "--preset", preset),
            *("--lambda", lambda_, "--steps", steps, *(f"--set={setting}" for setting in settings)),
        )
        tables = sorted((options.data / "affect").glob("*.csv"))
        saved.write_text(json.dumps(scores.score(scores.of_snapshot(f"{run}@latest"), tables)))
    by_table: Scores = {name: (each["all"], each["few"]) for name, each in json.loads(saved.read_text()).items()}
    return by_table | {"mean": tuple(map(statistics.mean, zip(*by_table.values(), strict=True)))}


def summarise(runs: list[Scores], table: str) -> str:
    """All labels / 16 a class: means over seeds, and for the mean of tables the standard deviation too."""
    cells = []
    for values in zip(*(run[table] for run in runs), strict=True):
        spread = f" ± {statistics.stdev(values):.1f}" if table == "mean" and len(values) > 1 else ""
        cells.append(f"{statistics.mean(values):.1f}{spread}")
    return " / ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--presets", nargs="+", choices=list(STEPS), default=list(STEPS))
    parser.add_argument("--lambdas", nargs="+", default=["1", "0.5"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--steps", type=int, help=f"by default {STEPS}")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    results = {
        (preset, lambda_): [scores_of(preset, lambda_, seed, options) for seed in options.seeds]
        for preset in options.presets
        for lambda_ in options.lambdas
    }
    tables = list(next(iter(results.values()))[0])
    rows = [["preset", "λ", *tables], ["---"] * (2 + len(tables))]
    rows += [[*key, *(summarise(runs, table) for table in tables)] for key, runs in results.items()]
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n")


if __name__ == "__main__":
    main()
