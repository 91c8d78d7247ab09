"""Training loops made at random, which run under lrplan's scheduler and under torch's equivalent.

torch's run is never broken. lrplan's is also copied, saved and loaded along the way.
"""

import copy
import io
import pickle
import random
import warnings
from dataclasses import dataclass, field
from types import SimpleNamespace

import torch
from torch.optim import lr_scheduler as stock
from torch_helpers import ORDERS, applied, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler

LONG = 400
"""More steps than a loop makes, since after its end lrplan's holds its value and torch's not."""
EQUIVALENTS = {
    "exponential(factor=0.97)": lambda o: stock.ExponentialLR(o, 0.97),
    "step(every=4, factor=0.5)": lambda o: stock.StepLR(o, 4, 0.5),
    "multistep(at=[3, 11], factor=0.3)": lambda o: stock.MultiStepLR(o, [3, 11], 0.3),
    "constant(warmup=8, start=25%)": lambda o: stock.LinearLR(o, 0.25, 1, 8),
    f"cosine(total={LONG})": lambda o: stock.CosineAnnealingLR(o, LONG),
    f"linear(total={LONG})": lambda o: stock.PolynomialLR(o, LONG),
    "cosine(total=50000)": lambda o: stock.CosineAnnealingLR(o, 50000),
}
RHYTHMS = [(1, 1)] * 6 + [(1, 2), (1, 3), (2, 1), (5, 1), (8, 1), (3, 2)]
"""The updates and the steps of one round."""
EVENTS = ["skip", "cut", "set", "stall", "hand over", "add", "stage", "copy", "resume", "resume"]
ADVICE = {
    "check_loop=False": "unchecked",
    "set both": "sets_both",
    "leave the peak out": "peakless",
}
IDLE = SimpleNamespace(step=lambda: None)


@dataclass
class Advice:
    """What a script does differently because a refusal has told it to."""

    unchecked: bool = False
    sets_both: bool = False
    peakless: bool = False


@dataclass
class Job:
    """One run of a generated loop. Both runs draw the same choices, each from its generator."""

    seed: int
    is_ours: bool
    advice: Advice = field(default_factory=Advice)

    def run(self):
        """Return how far each update has moved each group's weight."""
        self.random = choose = random.Random(self.seed)
        self.kind = choose.choice([torch.optim.SGD, torch.optim.Adam])
        self.first_rates = choose.choice([[0.5], [0.5, 0.5], [0.5, 0.2], [0.1, 0.4, 0.2]])
        self.is_tensor = choose.random() < 0.2
        self.optimizer = self.new_optimizer(self.first_rates)
        self.plateau = self.new_plateau()
        self.begin_stage()
        updates, steps = choose.choice(RHYTHMS)
        steps_first, busy = choose.random() < 0.15, choose.choice([0.05, 0.2, 0.6])
        moves = []
        for _ in range(choose.randint(8, 24)):
            for part in ("step", "update") if steps_first else ("update", "step"):
                event = choose.choice(EVENTS) if choose.random() < busy else "skip not"
                if not event.startswith("skip"):
                    getattr(self, event.replace(" ", "_"))()
                if part == "step":
                    for _ in range(steps):
                        (self.successor or self.scheduler).step()
                        self.steps += self.successor is None
                elif event != "skip":
                    for _ in range(updates):
                        self.updates_since_start += 1
                        moves += applied(self.optimizer, IDLE, 1)
        return moves

    @property
    def rates(self):
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def new_group(self, rate):
        rate = torch.tensor(rate, dtype=torch.float64) if self.is_tensor else rate
        return {"params": [weight()], "lr": rate}

    def new_optimizer(self, rates):
        options = {"betas": (0.0, 0.0), "eps": 0} if self.kind is torch.optim.Adam else {}
        return self.kind([*map(self.new_group, rates)], lr=self.first_rates[0], **options)

    def new_plateau(self):
        return stock.ReduceLROnPlateau(self.optimizer, factor=0.5, patience=0, eps=0)

    def new_scheduler(self):
        plan = lp.parse(self.text)
        plan = plan.replace(peak=max(self.bases)) if self.has_peak else plan
        return Scheduler(self.optimizer, plan, check_loop=not self.advice.unchecked)

    def write(self, group, rate):
        group["lr"] = group["lr"].fill_(rate) if self.is_tensor else rate

    def begin_stage(self):
        self.text = self.random.choice([*EQUIVALENTS])
        self.has_peak = self.random.random() < 0.4 and not self.advice.peakless
        self.bases, self.added, self.successor = self.rates, [], None
        self.steps = self.updates_since_start = 0
        if self.is_ours:
            self.scheduler = self.new_scheduler()
        else:
            self.scheduler = EQUIVALENTS[self.text](self.optimizer)

    # The events.

    def cut(self):
        for group in self.optimizer.param_groups:
            self.write(group, float(group["lr"]) * 0.7)

    def set(self):
        self.write(self.random.choice(self.optimizer.param_groups), self.random.uniform(0.01, 0.3))

    def stall(self):
        self.plateau.step(1.0)

    def hand_over(self):
        self.successor = self.successor or stock.ExponentialLR(self.optimizer, 0.9)

    def add(self):
        """A new group states the rate that it peaks at. In torch, it states that of now."""
        if self.successor is None:
            self.added.append(rate := min(self.bases) / 3)
            share = 1 if self.is_ours else lp.parse(self.text)(self.steps)
            self.optimizer.add_param_group(self.new_group(rate * share))
            if hasattr(self.scheduler, "base_lrs") and not self.is_ours:
                self.scheduler.base_lrs.append(rate)
                self.optimizer.param_groups[-1]["initial_lr"] = rate
            self.plateau = self.new_plateau()

    def stage(self):
        if not self.steps:  # A scheduler that is replaced before it has begun leaves no trace.
            return
        if self.random.random() < 0.7:
            for group in self.optimizer.param_groups:
                self.write(group, self.random.uniform(0.01, 0.3))
        if not self.is_ours or self.advice.sets_both:
            for group in self.optimizer.param_groups:
                group["initial_lr"] = float(group["lr"])
        self.begin_stage()

    def copy(self):
        clone = self.random.choice([copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
        if self.is_ours:
            parts = self.optimizer, self.scheduler, self.successor, self.plateau
            self.optimizer, self.scheduler, self.successor, self.plateau = clone(parts)
            self.updates_since_start = 0

    def resume(self):
        order = self.random.choice(ORDERS).split()
        if not self.is_ours:
            return
        parts = {"optimizer": self.optimizer, "scheduler": self.scheduler, "plateau": self.plateau}
        parts |= {"successor": self.successor} if self.successor else {}
        torch.save({name: part.state_dict() for name, part in parts.items()}, file := io.BytesIO())
        saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)

        is_loaded_first = order[0] == "optimizer"
        self.optimizer = self.new_optimizer(self.bases + self.added * is_loaded_first)
        for action in order:
            if action != "build":
                getattr(self, action).load_state_dict(saved[action])
                continue
            self.scheduler = self.new_scheduler()
            for rate in [] if is_loaded_first else self.added:
                self.optimizer.add_param_group(self.new_group(rate))
        if self.successor:
            self.successor = stock.ExponentialLR(self.optimizer, 0.9)
            self.successor.load_state_dict(saved["successor"])
        self.plateau = self.new_plateau()
        self.plateau.load_state_dict(saved["plateau"])
        self.updates_since_start = 0


def compare(seed):
    """Return torch's moves, ours, and the advice that had to be followed to get those."""
    advice, followed = Advice(), []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of|Seems like")  # torch's own
        theirs = Job(seed, is_ours=False).run()
        while True:
            job = Job(seed, is_ours=True, advice=advice)
            try:
                return theirs, job.run(), followed
            except lp.ScheduleError as error:
                refusal = str(error)
            ways = [way for phrase, way in ADVICE.items() if phrase in refusal]
            assert job.updates_since_start <= 10, f"It was refused too late: {refusal}"
            assert ways, f"No advice to follow: {refusal}"
            assert ways[0] not in followed, f"The advice has not worked: {refusal}"
            followed.append(ways[0])
            setattr(advice, ways[0], True)
