"""Measure lrplan beside the alternatives, as ratios in one run: python benchmarks/run.py."""

import compileall
import contextlib
import csv
import io
import math
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import forecast_accuracy as accuracy
import numpy as np
import torch
from fvcore.common import param_scheduler as fv
from torch.optim import lr_scheduler as stock

import lrplan as lp
from lrplan.adapters.torch import Scheduler
from lrplan.cli import main
from lrplan.forecast import best_peak, fit, multi_power

PEAK, FLOOR = 3e-4, 3e-5
CONFIGS = {
    "trainer.json": '{"learning_rate": 2e-5, "warmup_steps": 100, "max_steps": 3000}',
    "axolotl.yaml": "base_model: a\nsequence_len: 2048\nlearning_rate: 2e-4\nnum_epochs: 3",
    "titan.toml": "[training]\nsteps = 90000\n[lr_scheduler]\nwarmup_steps = 2000",
}
Row = tuple[str, float, float | None, str]


def plan(total: int) -> lp.Schedule:
    """Build the schedule that every benchmark uses: warm-up over 10%, then a cosine."""
    return lp.cosine(PEAK, warmup=total // 10, total=total, floor=FLOOR)


def by_hand(total: int, scale: float = 1.0) -> Callable[[int], float]:
    """Write the same schedule as people do."""
    warmup, peak, floor = total // 10, PEAK * scale, FLOOR * scale

    def rate(n: int) -> float:
        if n < warmup:
            return peak * n / warmup
        if n >= total:
            return floor
        return floor + (peak - floor) * 0.5 * (
            1 + math.cos(math.pi * (n - warmup) / (total - warmup))
        )

    return rate


def race(*entrants: Callable[[], object], rounds: int = 15) -> list[float]:
    """Return each entrant's best time. They take turns, so that noise reaches all alike."""
    best = [math.inf] * len(entrants)
    for _ in range(rounds):
        for i, entrant in enumerate(entrants):
            start = time.perf_counter()
            entrant()
            best[i] = min(best[i], time.perf_counter() - start)
    return best


def scalar() -> Iterator[Row]:
    """Time one call at each step of a run."""
    total = 100_000
    parts = [fv.LinearParamScheduler(0, PEAK), fv.CosineParamScheduler(PEAK, FLOOR)]
    fvcore = fv.CompositeParamScheduler(parts, [0.1, 0.9], ["rescaled", "rescaled"])
    steps = list(range(total))

    def sweep(rate: Callable, points: list) -> None:
        for point in points:
            rate(point)

    ours, hand, theirs = race(
        partial(sweep, plan(total), steps),
        partial(sweep, by_hand(total), steps),
        partial(sweep, fvcore, [n / total for n in steps]),
    )
    yield "s(n) / hand-written", ours / hand, 1.3, f"{ours / total * 1e9:.0f} ns"
    yield "s(n) / fvcore", ours / theirs, 1, ""


def stepping(groups: int, limit: float) -> Iterator[Row]:
    """Time `step()` through a run, against each way that torch offers."""
    total = 20_000 // min(groups, 10)

    def sequential(optimizer: torch.optim.Optimizer) -> stock.LRScheduler:
        warmup = stock.LinearLR(optimizer, 0.01, total_iters=total // 10)
        cosine = stock.CosineAnnealingLR(optimizer, total - total // 10, FLOOR)
        return stock.SequentialLR(optimizer, [warmup, cosine], [total // 10])

    def entrant(build: Callable) -> Callable[[], None]:
        weights = [{"params": [torch.zeros(1)]} for _ in range(groups)]
        fresh = [build(torch.optim.SGD([dict(g) for g in weights], lr=PEAK)) for _ in range(7)]
        return lambda: deque((step() for step in [fresh.pop().step] * total), maxlen=0)

    ours, *theirs = race(
        entrant(lambda optimizer: Scheduler(optimizer, plan(total))),
        entrant(lambda optimizer: stock.LambdaLR(optimizer, by_hand(total, 1 / PEAK))),
        entrant(sequential),
        entrant(
            lambda o: stock.OneCycleLR(o, PEAK, total + 1, pct_start=0.1, cycle_momentum=False)
        ),
        rounds=7,
    )
    name = f"step() / torch's fastest, {groups} group{'s' * (groups > 1)}"
    yield name, ours / min(theirs), limit, f"{ours / total * 1e6:.2f} us"


def tensor_rates() -> Iterator[Row]:
    """Time `step()` with 100 groups whose rates are tensors, on a GPU if there is one."""
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def entrant(build: Callable) -> Callable[[], object]:
        rates = [torch.tensor(PEAK, device=device) for _ in range(100)]
        groups = [{"params": [torch.zeros(1, device=device)], "lr": rate} for rate in rates]
        scheduler = build(torch.optim.SGD(groups))
        return lambda: ([scheduler.step() for _ in range(200)], rates[0].item())

    ours, theirs = race(
        entrant(lambda optimizer: Scheduler(optimizer, plan(10**5))),
        entrant(lambda optimizer: stock.LambdaLR(optimizer, by_hand(10**5, 1 / PEAK))),
    )
    yield "step() / LambdaLR, 100 tensor rates", ours / theirs, 1, f"{ours / 2e-4:.0f} us"


def steering() -> Iterator[Row]:
    """Time `step()` with a control folder and a deadline, for long enough to look several times."""
    total = 2_000_000

    def entrant(build: Callable) -> Callable[[], None]:
        def run() -> None:
            step = build(torch.optim.SGD([torch.zeros(1)], lr=PEAK)).step
            deque((step() for _ in range(total)), maxlen=0)

        return run

    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = race(
            entrant(lambda o: Scheduler(o, plan(total), control=folder, finish_in="1 hour")),
            entrant(lambda o: stock.LambdaLR(o, by_hand(total, 1 / PEAK))),
            rounds=3,
        )
    yield "steered step() / LambdaLR", ours / theirs, 1, f"{ours / total * 1e6:.2f} us"


def watching() -> Iterator[Row]:
    """Time a whole update of one weight, which includes the check that a scheduler makes first."""

    def entrant(build: Callable) -> Callable[[], object]:
        weight = torch.zeros(1)
        weight.grad = torch.ones(1)
        scheduler = build(optimizer := torch.optim.SGD([weight], lr=PEAK))
        return lambda: [(optimizer.step(), scheduler.step()) for _ in range(2000)]

    ours, theirs = race(
        entrant(lambda optimizer: Scheduler(optimizer, plan(10**5))),
        entrant(lambda optimizer: stock.LambdaLR(optimizer, by_hand(10**5, 1 / PEAK))),
    )
    yield "update and step() / under LambdaLR", ours / theirs, 1, f"{ours / 2e-3:.0f} us"


def tracing() -> Iterator[Row]:
    """Time an update of one weight in a fresh interpreter, with `lrplan trace` and without."""
    job = """if True:
        import timeit, torch
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=1 / 3)
        print(min(timeit.repeat(optimizer.step, number=2000, repeat=25)) / 2000)
    """

    def seconds(*prefix: str) -> float:
        command = *prefix, sys.executable, "-c", job
        return float(subprocess.run(command, capture_output=True).stdout.split()[0])

    pairs = [(seconds(sys.executable, "-m", "lrplan", "trace", "--"), seconds()) for _ in range(3)]
    traced, alone = map(min, zip(*pairs, strict=True))
    added = traced - alone
    yield "an empty update, traced / not", traced / alone, None, f"{traced * 1e6:.1f} us"
    yield "what tracing adds / 10 us", added / 1e-5, 1, f"{added * 1e6:.1f} us"


def edits() -> Iterator[Row]:
    """Time a value of a run that was lengthened a thousand times."""
    s = plan(10**5)
    steps = range(0, 10**5, 5)
    for i in range(1, 1001):
        s = s.extend(at=50 * i, total=10**5 + 100 * i)
    schedules = s, plan(10**5).extend(at=20_000, total=2 * 10**5), plan(10**5)
    many, one, none = race(*(partial(lambda s: [s(n) for n in steps], s) for s in schedules))
    yield "s(n) after 1,000 extensions / after one", many / one, 2, f"{many / 2e-5:.0f} ns"
    yield "s(n) after one extension / before it", one / none, None, ""

    def switch_and_read(times: int) -> None:
        s = plan(10**5)
        for i in range(1, times + 1):
            s = s.switch(at=10 * i, to=lp.cosine(PEAK / i), blend=5)
            s(10 * i)

    many, few = race(partial(switch_and_read, 200), partial(switch_and_read, 20), rounds=3)
    yield "200 switches, each with a value read / 20", many / few, 20, f"{many * 1e3:.0f} ms"


def arrays() -> Iterator[Row]:
    """Time and weigh the values of a whole run."""
    total = 10**7
    warmup = total // 10
    s = plan(total)

    def sliced() -> np.ndarray:
        values = np.empty(total)
        values[:warmup] = np.arange(warmup) * (PEAK / warmup)
        angles = np.arange(total - warmup) * (math.pi / (total - warmup))
        values[warmup:] = FLOOR + (PEAK - FLOOR) * 0.5 * (1 + np.cos(angles))
        return values

    np.testing.assert_allclose(s.values(), sliced(), rtol=1e-12)
    ours, hand = race(s.values, sliced, rounds=7)
    yield "values() / sliced NumPy, 1e7 steps", ours / hand, 1, f"{ours * 1e3:.0f} ms"
    tracemalloc.start()
    size = s.values().nbytes
    yield "values() peak memory / result", tracemalloc.get_traced_memory()[1] / size, 2, ""
    tracemalloc.stop()


def imports() -> Iterator[Row]:
    """Time statements inside fresh interpreters."""
    compileall.compile_dir(Path(lp.__file__).parent, quiet=1)  # As an installer does.

    def fresh(statement: str) -> float:
        code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))

    theirs = fresh("import torch.optim.lr_scheduler")
    ours = fresh("import lrplan")
    yield "import lrplan / torch's schedulers", ours / theirs, 1 / 40, f"{ours * 1e3:.1f} ms"
    first = fresh("import lrplan; lrplan.cosine(1e-3, warmup=10, total=100)(50)")
    yield "import and first value / torch's import", first / theirs, 1 / 30, f"{first * 1e3:.0f} ms"


def lengths() -> Iterator[Row]:
    """Compare a run of 1e9 steps with one of 1e3. Noise is allowed a quarter."""

    def jobs(total: int) -> list[Callable[[], object]]:
        optimizer = torch.optim.SGD([torch.zeros(1)], lr=PEAK)
        scheduler = Scheduler(optimizer, plan(total))
        scheduler.seek(total // 2)
        state = scheduler.state_dict()

        def show() -> None:
            with contextlib.redirect_stdout(io.StringIO()):
                main(["show", str(plan(total))])

        return [
            lambda: [scheduler.seek(total // 2) for _ in range(1000)],
            lambda: [scheduler.load_state_dict(state) for _ in range(20)],
            show,
        ]

    for name, long, short in zip(("seek", "resume", "show"), jobs(10**9), jobs(10**3), strict=True):
        a, b = race(long, short)
        yield f"{name}, 1e9 steps / 1e3", a / b, 1.25, ""


def nests() -> Iterator[Row]:
    """Time building a nest of torch's schedulers, whose cost must not grow with the run."""

    def first_value(total: int) -> None:
        warmup = {"name": "LinearLR", "params": {"total_iters": total // 2}}
        cosine = {"name": "CosineAnnealingLR", "params": {"T_max": total}}
        lp.dialect("torch.ChainedScheduler", lr=1, schedulers=[warmup, cosine]).over(total)(1)

    long, short = race(partial(first_value, 10**9), partial(first_value, 10**3))
    yield "torch's nest, 1e9 steps / 1e3", long / short, 1.5, f"{long * 1e3:.1f} ms"


def commands() -> Iterator[Row]:
    """Time whole commands, each in a fresh process, against importing torch."""

    def process(*args: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, *args], capture_output=True, check=True)

    fairseq = str(Path(__file__).parent.parent / "examples" / "fairseq.yaml")
    with tempfile.TemporaryDirectory() as folder:
        lines = {
            "show": ["show", fairseq],
            "check": ["check", fairseq, "--ignore=decay-cut-short"],
            "--help": ["--help"],
        }
        for name, text in CONFIGS.items():
            Path(folder, name).write_text(text)
            lines[f"show {name}"] = ["show", str(Path(folder, name))]
        entrants = (process("-m", "lrplan", *line) for line in lines.values())
        *ours, theirs = race(*entrants, process("-c", "import torch"), rounds=7)
    for name, seconds in zip(lines, ours, strict=True):
        yield f"lrplan {name} / import torch", seconds / theirs, 0.15, f"{seconds * 1e3:.0f} ms"


def long_runs() -> Iterator[Row]:
    """Time and weigh `check` and `diff` for a billion steps against a million."""
    for name, job in (("check", lp.check), ("diff", lambda s: lp.diff(s, s * 0.5))):
        jobs = [partial(job, plan(total)) for total in (10**9, 10**6)]
        sizes = []
        long, short = race(*jobs)
        for each in jobs:
            tracemalloc.start()
            each()
            sizes.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        yield f"{name}, 1e9 steps / 1e6", long / short, 1.5, f"{long * 1e3:.1f} ms"
        yield f"{name}'s peak memory, 1e9 steps / 1e6", sizes[0] / sizes[1], 1.25, ""


def logs() -> Iterator[Row]:
    """Time `identify` on long CSV logs, beside a bare pass over their cells."""

    def bare(path: Path) -> None:
        with path.open(newline="") as file:
            rows = csv.reader(file)
            next(rows)
            deque(([float(cell) for cell in row] for row in rows), maxlen=0)

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{rows}.csv") for rows in (10**6, 10**5)]
        sizes = []
        for path in paths:
            rates = enumerate(plan(int(path.stem)).values())
            lines = (f"{n},{rate:.6g},{2 + 1 / (n + 1):.4f}\n" for n, rate in rates)
            path.write_text("step,lr,loss\n" + "".join(lines))
            tracemalloc.start()
            assert lp.identify(path).schedule == plan(int(path.stem))
            sizes.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        entrants = (*(partial(lp.identify, path) for path in paths), partial(bare, paths[0]))
        long, short, theirs = race(*entrants, rounds=3)
        row = "12:00:00 INFO | step {:>7}/1000000 | lr {} | loss {} | 312.5 ms/step\n".format
        cells = (line.split(",") for line in paths[0].read_text().splitlines()[1:])
        (console := Path(folder, "console.log")).write_text("".join(row(*each) for each in cells))
        text, table = race(*(partial(lp.read_log, path) for path in (console, paths[0])), rounds=3)
    yield "read_log of 1e6 rows, console text / CSV", text / table, 3, f"{text:.2f} s"
    yield "identify / csv.reader, 1e6 rows", long / theirs, 5, f"{long:.2f} s"
    yield "identify, 1e6 rows / 1e5", long / short, 11, ""
    yield "identify's peak memory, 1e6 rows / 1e5", sizes[0] / sizes[1], 11, f"{sizes[0] >> 20} MiB"


def forecasts() -> Iterator[Row]:
    """Time forecasts from three made-up runs of 24,000 steps, and then from longer ones."""
    truth = multi_power(**accuracy.PUBLISHED["400M"], peak=PEAK, warmup=2160, total=10**6)

    def runs(total: int) -> list[tuple]:
        same = {"warmup": total // 10, "total": total}
        steps = np.arange(20, 200) * (total // 200)
        schedules = plan(total), lp.constant(PEAK, **same), lp.wsd(PEAK, **same)
        noise = np.random.default_rng(0).normal(0, 5e-4, (3, len(steps)))
        pairs = zip(schedules, noise, strict=True)
        return [(s, steps, truth.predict(s, steps).loss + error) for s, error in pairs]

    usual, long, short = (runs(total) for total in (24_000, 10**6, 10**5))
    law = fit(usual)
    s = plan(72_000)
    steps = np.arange(2160, 72_000, 128)
    binned, exact = (partial(law.predict, s, steps, exact=exact) for exact in (False, True))
    ours, theirs = race(binned, exact, rounds=3)
    yield "binned forecast / exact sum", ours / theirs, 1 / 30, f"{ours * 1e3:.0f} ms"
    yield "their largest gap", np.abs(binned().loss - exact().loss).max(), 1e-4, ""
    jobs = partial(fit, usual), partial(fit, usual, "mpl"), partial(law.design, 24_000)
    ours, baseline, design = race(*jobs, rounds=3)
    yield "fit / fitting the Multi-Power Law", ours / baseline, None, f"{ours:.2f} s"
    yield "design / fit", design / ours, None, f"{design:.2f} s"
    for name, job in (("fit", fit), ("predict", lambda runs: law.predict(*runs[0][:2]))):
        a, b = race(partial(job, long), partial(job, short), rounds=3)
        yield f"{name}, 1e6 steps / 1e5", a / b, 12, f"{a:.2f} s"


def peaks() -> Iterator[Row]:
    """Time advice from 200 sweeps of five runs, beside importing torch in a fresh interpreter."""
    runs = [
        {
            "lr": lr,
            "loss": 3 + 0.02 * math.log(lr / 3e-3) ** 2,
            "params": n * 1e7,
            "tokens": d * 1e9,
        }
        for n in range(1, 21)
        for d in range(1, 11)
        for lr in (5e-4, 1e-3, 2e-3, 4e-3, 8e-3)
    ]
    ours, theirs = race(
        partial(best_peak, runs, params=1e9, tokens=1e11),
        partial(subprocess.run, [sys.executable, "-c", "import torch"]),
        rounds=3,
    )
    yield "best_peak of 1,000 runs / import torch", ours / theirs, 1, f"{ours:.2f} s"


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Detected call of")  # No optimizer is stepped here.
    warnings.filterwarnings("ignore", "The (horizon|warm-up)")
    print(f"{'':44}{'ratio':>8}{'limit':>8}  lrplan")
    missed = False
    for rows in (
        scalar(),
        stepping(1, 1 / 3),
        stepping(100, 1 / 7),
        tensor_rates(),
        steering(),
        watching(),
        tracing(),
        edits(),
        arrays(),
        imports(),
        lengths(),
        nests(),
        commands(),
        long_runs(),
        logs(),
        forecasts(),
        peaks(),
    ):
        for name, ratio, limit, ours in rows:
            over = limit is not None and float(ratio) > limit
            missed |= over
            print(
                f"{name:44}{ratio:8.3g}{f'{limit:.3g}' if limit else '':>8}  "
                f"{ours}{' MISSED' * over}"
            )
    sys.exit(missed)
