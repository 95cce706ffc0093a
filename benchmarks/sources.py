"""How the reader copes with very large sources, on generated text.

python benchmarks/sources.py zip|folder|memory
"""

import argparse
import json
import multiprocessing
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import psutil

from subtone_cluster.sources import open_reader
from subtone_workers.stream.config import StreamConfig

NUM_MEMBERS = 300_000
NUM_FILES = 100_000
NUM_ROWS = 500_000
ROW_BYTES = 4300


def write_zip(path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(NUM_MEMBERS):
            body = "".join(f'<s id="{line}">This is line {line} of film {number}.</s>' for line in range(5))
            name = f"OpenSubtitles/raw/en/{1950 + number % 70}/{number // 3}/{number}.xml"
            archive.writestr(name, f"<document>{body}</document>")


def write_folder(path: Path) -> None:
    for number in range(NUM_FILES):
        folder = path / str(number // 1000)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"This is call {number}.\nIt was short.\n")


def write_table(path: Path) -> None:
    with path.open("w") as file:
        for number in range(NUM_ROWS):
            row = {"session": number // 20, "text": f"This is turn {number}.", "other": "x" * ROW_BYTES}
            file.write(json.dumps(row) + "\n")


def measure_reading(path: Path, write: Callable[[Path], None], num_passages: int | None) -> None:
    writer = multiprocessing.Process(target=write, args=(path,))  # Its memory must not count.
    writer.start()
    writer.join()
    process, config = psutil.Process(), StreamConfig((str(path),))
    began = time.process_time()
    cursors, memory, open_files, largest_cursor = {}, [], 0, 0
    with closing(open_reader(config, seed=0)) as reader:
        while len(memory) != num_passages and (passage := reader.read()):
            if not cursors:
                print(f"first passage: {time.process_time() - began:.1f} CPU seconds")
            cursors[passage.origin.shard] = passage.origin.end
            memory.append(process.memory_info().rss >> 20)
            open_files = max(open_files, process.num_fds())
            largest_cursor = max(largest_cursor, len(passage.origin.end))
    print(f"{len(memory):,} passages in {time.process_time() - began:.1f} CPU seconds, {open_files} open files at most")
    print(f"memory: {memory[len(memory) // 10]} MiB after a tenth, {memory[-1]} at the end, {max(memory)} at most")
    print(f"{len(cursors):,} cursors, {sum(map(len, cursors.values())):,} bytes; the largest had {largest_cursor:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["zip", "folder", "memory"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.case == "zip":
            measure_reading(folder / "en.zip", write_zip, 5000)
        elif arguments.case == "folder":
            measure_reading(folder / "calls", write_folder, 5000)
        else:
            measure_reading(folder / "turns.jsonl", write_table, None)


if __name__ == "__main__":
    main()
