"""Fuzz for a long time, and print one input for each place that fails. From `tests`:

python -m fuzz.campaign text config --seconds 600 --seed 1
python -m fuzz.campaign script --seconds 600 --guided  # by coverage, with atheris
"""

import argparse
import contextlib
import os
import random
import re
import sys
import time
import traceback
from functools import partial
from pathlib import Path


class Fed(random.Random):
    """Takes its choices from bytes, so that a small change to them is a small one to the input."""

    def __init__(self, data):
        super().__init__(data)
        self.data = iter(data)

    def random(self):
        pair = next(self.data, None), next(self.data, None)
        return super().random() if None in pair else (256 * pair[0] + pair[1]) / 65536


class Campaign:
    def __init__(self, name, target, patience):
        self.name, (self.make, self.check), self.patience = name, target, patience
        self.runs, self.accepted, self.places = 0, 0, set()

    def run(self, rng):
        from fuzz.guard import Hang, capped

        case = None
        self.runs += 1
        try:
            with capped(self.patience):
                self.accepted += self.check(case := self.make(rng))
        except (Exception, Hang) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if "lrplan" in Path(f.filename).parts[-5:]] or frames
            trail = [f"{Path(f.filename).name}:{f.lineno}" for f in ours[:-7:-1]]
            if (place := (type(error), trail[0])) not in self.places:
                self.places.add(place)
                print(f"FAILED {error!r:.200} at {' < '.join(trail)}\n  {_short(case)}", flush=True)

    def report(self):
        counts = f"{self.runs} inputs, {self.accepted} accepted, {len(self.places)} failures"
        print(f"{self.name}: {counts}", flush=True)


def _short(case):
    """Spell an input, with a count in place of a long repetition."""
    return re.sub(r"(.{1,40}?)\1{50,}", lambda m: f"<{m[1]} x{len(m[0]) // len(m[1])}>", repr(case))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="all by default, and one if --guided")
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--patience", type=float, default=20, help="seconds that count as a hang")
    parser.add_argument("--guided", action="store_true")
    args = parser.parse_args()
    watching = contextlib.nullcontext()
    if args.guided:
        import atheris

        watching = atheris.instrument_imports(include=["lrplan"])
    with watching:
        from fuzz import inputs, targets

        known = dict(targets.TARGETS)
        if paths := inputs.files_of(Path(__file__).parents[3] / "shared" / "corpus"):
            known["corpus"] = partial(inputs.real, paths=paths), targets.real
        if unknown := set(args.targets) - set(known):
            parser.error(f"there is no target {min(unknown)}. Choose from {', '.join(known)}")
        if "state" in (args.targets or known):
            import torch._dynamo  # noqa: F401 - it takes more memory than an input may

        failed = False
        for name in args.targets or known:
            campaign, rng = Campaign(name, known[name], args.patience), random.Random(args.seed)
            end = time.process_time() + args.seconds
            if args.guided:
                _guide(atheris, campaign, args.seed, end)
            while time.process_time() < end:
                campaign.run(rng)
            campaign.report()
            failed = failed or bool(campaign.places)
    return failed


def _guide(atheris, campaign, seed, end):
    """Hand over to libFuzzer, which never returns."""

    def run(data):
        campaign.run(Fed(data))
        if time.process_time() > end:
            campaign.report()
            os._exit(bool(campaign.places))

    flags = [f"-seed={seed}", "-max_len=300", "-len_control=0", "-verbosity=0"]
    atheris.Setup([sys.argv[0], *flags], run)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
