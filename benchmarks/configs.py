"""Time `check` on a folder of YAML configs against a bare parse of the same files with libyaml.

python benchmarks/configs.py path/to/axolotl/examples

The first check of a process also imports the libraries and fills the caches. Importing `check`
itself, which loads NumPy, is not timed here: `run.py` times whole commands.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from pathlib import Path

import yaml

from lrplan.analysis import Review
from lrplan.sources import SourceOptions

LIMIT = 6
PROCESSES = 7


def seconds(job: Callable[[list[Path]], object], files: list[Path]) -> float:
    """Time one call."""
    start = time.perf_counter()
    job(files)
    return time.perf_counter() - start


def parse(files: list[Path]) -> None:
    """Only parse the files."""
    for path in files:
        yaml.load(path.read_text("utf-8"), yaml.CSafeLoader)


def check(files: list[Path]) -> Review:
    """Check the files as `lrplan check` does when it finds them in a folder."""
    review = Review(SourceOptions())
    for path in files:
        review.add(str(path), named=False)
    return review


def one_process(files: list[Path]) -> list[float]:
    """Time a parse, the first check and a repeated one. An earlier parse warms up libyaml."""
    parse(files)
    return [seconds(job, files) for job in (parse, check, check)]


def main(folder: str) -> bool:
    """Print the ratios of the best times, and return whether one is over the limit."""
    files = [path for path in Path(folder).rglob("*") if path.suffix in (".yaml", ".yml")]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        times = [fresh.apply(one_process, [files]) for _ in range(PROCESSES)]
    bare, first, repeated = map(min, zip(*times, strict=True))
    print(f"{len(files)} files, {len(check(files).read)} schedules, {bare * 1e3:.0f} ms to parse")
    for name, taken in (("first", first), ("repeated", repeated)):
        print(f"{name} check / libyaml: {taken / bare:.2f} (limit {LIMIT}), {taken * 1e3:.0f} ms")
    return max(first, repeated) > LIMIT * bare


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
