"""Train the tiny language model on a designed schedule and on usual ones, over three seeds.

    python benchmarks/closed_loop.py

The twelve runs take about ten minutes on two cores. They are kept in runs/closed_loop, and resume.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import lrplan as lp
from lrplan.forecast import fit

EXAMPLES = Path(__file__).parent.parent / "examples"
TOTAL, SEEDS = 3000, range(3)


def final_loss(name: str, schedule: lp.Schedule, seed: int) -> float:
    """Train on one thread, and give the last held-out loss."""
    out = Path("runs", "closed_loop", f"{name}-{seed}")
    command = [sys.executable, EXAMPLES / "train_tiny_lm.py", str(schedule), f"--seed={seed}"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([*command, "--out", out], env=one_thread, check=True, stdout=subprocess.DEVNULL)
    return lp.read_log(out / "validation.csv").losses[-1]


if __name__ == "__main__":
    law = fit(sorted(EXAMPLES.glob("logs/*.csv")))
    same = {"peak": law.peak, "warmup": law.warmup, "total": TOTAL}
    schedules = {
        "design": law.design(TOTAL),
        "wsd": lp.wsd(**same),
        "linear": lp.linear(**same),
        "cosine": lp.cosine(**same, floor="10%"),
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = {n: [pool.submit(final_loss, n, s, i) for i in SEEDS] for n, s in schedules.items()}
    losses = {name: [job.result() for job in each] for name, each in jobs.items()}
    for name, schedule in schedules.items():
        f, seeds = law.predict(schedule), " ".join(f"{loss:.4f}" for loss in losses[name])
        band = f"{f.loss:.3f} ({f.low:.3f} to {f.high:.3f})"
        print(f"{name:8}{seeds}  mean {mean(losses[name]):.4f}  forecast {band}  {schedule}")
    sys.exit(bool(mean(losses["design"]) >= mean(losses["cosine"])))
