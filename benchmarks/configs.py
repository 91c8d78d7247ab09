"""Time `check` on a folder of YAML configs against a bare parse of the same files with libyaml.

python benchmarks/configs.py path/to/axolotl/examples
"""

import sys
import time
from pathlib import Path

import yaml

from lrplan.analysis._check import Review
from lrplan.sources import SourceOptions

LIMIT = 6


def main(folder: str) -> bool:
    """Print the ratio of the best of five turns each, and tell whether it is over the limit."""
    files = [path for path in Path(folder).rglob("*") if path.suffix in (".yaml", ".yml")]

    def parse() -> None:
        for path in files:
            yaml.load(path.read_text("utf-8"), yaml.CSafeLoader)

    def check() -> None:
        for path in files:
            review.add(str(path), named=False)

    best = {parse: float("inf"), check: float("inf")}
    for _ in range(5):
        review = Review(SourceOptions())
        for job in best:
            start = time.perf_counter()
            job()
            best[job] = min(best[job], time.perf_counter() - start)
    ratio = best[check] / best[parse]
    print(f"{len(files)} files, {len(review.read)} schedules, {best[check] * 1e3:.0f} ms")
    print(f"check / libyaml: {ratio:.2f} (limit {LIMIT})")
    return ratio > LIMIT


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
