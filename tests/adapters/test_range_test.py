import copy
import dataclasses
import io
import itertools
import math
import pickle
import random
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler
from torch_helpers import sgd

import lrplan as lp
from lrplan.adapters.torch import Scheduler, range_test
from lrplan.adapters.torch import _snapshot as _torch_snapshot


def quadratic(curvatures=(10.0,), offset=0.0, scale=1.0):
    """Gradient descent on it is stable below 2 / max(curvatures)."""
    model = nn.ParameterList([torch.ones(len(curvatures), dtype=torch.float64)])
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)

    def step():
        optimizer.zero_grad()
        loss = (torch.tensor(curvatures) * model[0] ** 2).sum() / 2
        loss.backward()
        optimizer.step()
        return scale * loss + offset

    return model, optimizer, step


def replay(losses, **options):
    """Run the test on a step that returns given losses."""
    optimizer, losses = sgd(), iter(losses)

    def step():
        optimizer.step()
        return next(losses)

    return range_test(nn.Identity(), optimizer, step, **options)


def moves(optimizer, after=lambda: None):
    """Sweep from 1 to 512, and give how far each update moved each group's weight."""
    weights, moved = [group["params"][0] for group in optimizer.param_groups], []

    def step():
        for w in weights:
            w.data.zero_()
            w.grad = torch.ones_like(w)
        optimizer.step()
        after()
        moved.append([-w.item() for w in weights])
        return 1.0

    result = range_test(nn.Identity(), optimizer, step, low=1, high=512, steps=10)
    assert result.rates == pytest.approx(DOUBLING)
    return np.array(moved)


DOUBLING = 2.0 ** np.arange(10)


class Net(nn.Module):
    """It has every kind of state that a module can have."""

    def __init__(self):
        super().__init__()
        self.first, self.tied, self.unused = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(1, 1)
        self.tied.weight = self.first.weight
        self.norm, self.drop, self.calls = nn.BatchNorm1d(4), nn.Dropout(0.1), 0
        self.register_buffer("in_place", torch.zeros(4), persistent=False)
        self.register_buffer("replaced", torch.zeros(4))
        self.register_buffer("expanded", torch.ones(1).expand(4))

    def forward(self, x):
        self.calls += 1
        self.in_place += x.mean(0) / 100
        self.replaced = self.replaced + 1 / self.calls
        x = x * self.expanded + self.in_place + self.replaced / 100
        return self.tied(self.drop(self.norm(self.first(x))))


class Job:
    """A training run that draws on every generator, with a parameter outside the model."""

    def __init__(self, optimizer=torch.optim.AdamW, scheduler=None, scale=None, updates=0):
        torch.manual_seed(0), random.seed(0), np.random.seed(0)
        self.model, self.gain = Net(), torch.ones((), requires_grad=True)
        groups = [{"params": self.model.parameters()}, {"params": [self.gain], "lr": 1e-3}]
        self.optimizer = optimizer(groups, lr=1e-2)
        self.scheduler = scheduler and scheduler(self.optimizer)
        self.scaler = torch.amp.GradScaler(
            "cpu", scale or 1, growth_interval=3, enabled=bool(scale)
        )
        self.own = torch.Generator(), random.Random(1), np.random.default_rng(1)
        self.train(updates)
        self.model.drop.eval()

    def step(self):
        self.model.train()
        x = torch.randn(32, 4) + torch.rand(4, generator=self.own[0])
        x += random.random() + np.random.rand() - self.own[1].random() - self.own[2].random()
        self.optimizer.zero_grad(set_to_none=False)
        loss = (self.gain * self.model(x) - 5).square().mean()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.scheduler:
            self.scheduler.step()
        return loss

    def train(self, updates):
        return [self.step().item() for _ in range(updates)]

    def sweep(self, step=None):
        keep = [self.scaler, *self.own]
        return range_test(self.model, self.optimizer, step or self.step, high=1e4, keep=keep)

    def state(self):
        """Give all identities and values, in a form that `==` compares."""
        weights = [*self.model.parameters(), self.gain]
        return frozen(
            [
                [weights, [w.grad for w in weights], list(self.model.buffers()), self.model.calls],
                [module.training for module in self.model.modules()],
                [self.optimizer.param_groups, dict(self.optimizer.state), self.optimizer.defaults],
                [list(vars(self.optimizer)), list(self.optimizer._optimizer_step_post_hooks)],
                [self.scaler.state_dict(), self.scheduler and repr(self.scheduler.state_dict())],
                [torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())],
            ]
        )


def frozen(value):
    if isinstance(value, torch.Tensor):
        return id(value), value.data_ptr(), value.requires_grad, repr(value.tolist())
    if isinstance(value, dict):
        return frozen(list(value.items()))
    return [frozen(item) for item in value] if isinstance(value, (list, tuple)) else value


def warmed(optimizer):
    schedule = lp.cosine(0.01, warmup=1, total=20)
    return Scheduler(optimizer, schedule, weight_decay=lp.ramp(0, 0.4), plateau=lp.Plateau())


JOBS = {
    "fresh": {},
    "mid-run": {"updates": 3},
    "momentum": {"optimizer": lambda g, lr: torch.optim.SGD(g, lr, momentum=0.9), "updates": 2},
    "tensor rate": {"optimizer": lambda g, lr: torch.optim.Adam(g, torch.tensor(lr), fused=True)},
    "our scheduler": {"scheduler": warmed},
    "StepLR": {"scheduler": lambda o: lr_scheduler.StepLR(o, 50), "updates": 2},
    "OneCycleLR": {"scheduler": lambda o: lr_scheduler.OneCycleLR(o, 0.01, total_steps=15)},
    "scaler": {"scheduler": warmed, "scale": 2.0**127},
    "scaler mid-run": {"scheduler": warmed, "scale": 2.0**127, "updates": 2},
}


@pytest.mark.parametrize("options", JOBS.values(), ids=JOBS)
def test_training_afterwards_is_bit_identical(options):
    plain = Job(**options)
    expected = plain.train(10)
    job = Job(**options)
    before = job.state()
    assert job.sweep().peak
    assert job.state() == before
    assert job.train(10) == expected
    assert all(map(torch.equal, job.model.parameters(), plain.model.parameters()))


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_exception_in_the_middle_of_an_update_changes_nothing(error):
    expected = Job(**JOBS["scaler mid-run"]).train(10)
    job, calls = Job(**JOBS["scaler mid-run"]), itertools.count()
    before = job.state()

    def step():
        if next(calls) < 50:
            return job.step()
        job.scaler.unscale_(job.optimizer)
        job.model.first.requires_grad_(False)
        job.scheduler.observe(1.0)
        job.optimizer.add_param_group({"params": [torch.zeros(1)]})
        raise error("from the step")

    with pytest.raises(error, match="from the step"):
        job.sweep(step)
    assert job.state() == before
    assert job.train(10) == expected


def test_an_interrupt_while_restoring_does_not_cut_it_short(monkeypatch):
    job, calls, rewrite = Job(updates=2), itertools.count(), _torch_snapshot._rewrite
    before = job.state()

    def interrupted(*args):
        if next(calls) == 3:
            raise KeyboardInterrupt
        rewrite(*args)

    monkeypatch.setattr(_torch_snapshot, "_rewrite", interrupted)
    with pytest.raises(KeyboardInterrupt):
        job.sweep()
    assert job.state() == before


@pytest.mark.filterwarnings("ignore:Sparse")
def test_unusual_tensors_are_put_back():
    model = nn.Embedding(5, 2, sparse=True)
    model.register_buffer("graph", torch.eye(2).to_sparse_csr())
    model.register_buffer("grows", torch.ones(2))
    model.shape_only, model.not_a_leaf = torch.ones(2, device="meta"), model.weight * 2
    with torch.inference_mode():
        model.cache = torch.ones(2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    def step():
        model(torch.randint(5, (3,))).sum().backward()
        optimizer.step()
        model.grows.resize_(100).zero_()
        with torch.inference_mode():
            model.cache += 1
        return 1.0

    def values():
        momentum = optimizer.state[model.weight]["momentum_buffer"]
        tensors = model.weight, model.weight.grad, momentum, model.cache, *model.buffers()
        return [tensor.to_dense().tolist() for tensor in tensors]

    step()
    model.grows = torch.ones(2)
    before = values()
    range_test(model, optimizer, step, steps=10)
    assert values() == before


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_model_is_put_back():
    model = torch.jit.script(nn.Sequential(nn.BatchNorm1d(2))).eval()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def step():
        model.train()(torch.randn(4, 2)).sum().backward()
        optimizer.step()
        return 1.0

    before = copy.deepcopy(model.state_dict())
    range_test(model, optimizer, step, steps=10)
    assert all(map(torch.equal, model.state_dict().values(), before.values()))
    assert not any(module.training for module in model.modules())


def test_whatever_is_named_is_put_back():
    class Cursor:
        def __init__(self):
            self.seen = []

        def state_dict(self):
            return {"seen": self.seen}

        def load_state_dict(self, state):
            self.seen = state["seen"]

    model, optimizer, train = quadratic()
    cursor, average, log, total = Cursor(), copy.deepcopy(model), [1], torch.zeros(())

    def step():
        cursor.seen.append(1), log.append(2), total.add_(1), average[0].data.mul_(0.5)
        return train()

    range_test(model, optimizer, step, keep=[cursor, average, log, total])
    assert (cursor.seen, average[0].item(), log, total.item()) == ([], 1, [1], 0)


@pytest.mark.parametrize(
    ("rates", "ratios"),
    [((0.1, 0.4), (0.25, 1)), ((0.0, 0.0), (1, 1)), ((0.0, 0.4), (0, 1))],
)
@pytest.mark.parametrize("kind", [float, torch.tensor])
def test_groups_keep_their_ratios(kind, rates, ratios):
    optimizer = sgd(*map(kind, rates))
    before = frozen(optimizer.param_groups)
    assert moves(optimizer) == pytest.approx(np.outer(DOUBLING, ratios))
    assert frozen(optimizer.param_groups) == before


def test_groups_go_on_sharing_a_tensor_rate():
    rate = torch.tensor(0.5)
    optimizer = sgd(rate, rate)
    assert moves(optimizer) == pytest.approx(np.outer(DOUBLING, [1, 1]))
    assert all(group["lr"] is rate for group in optimizer.param_groups)
    assert rate == 0.5


@pytest.mark.parametrize(
    "build",
    [
        lambda o: Scheduler(o, lp.linear(1, warmup=5, total=10)),
        lambda o: lr_scheduler.LambdaLR(o, lambda n: n / 5),
        lambda o: lr_scheduler.SequentialLR(
            o, [lr_scheduler.LinearLR(o), lr_scheduler.ExponentialLR(o, 0.5)], [3]
        ),
    ],
)
def test_a_scheduler_that_the_step_calls_stands_still(build):
    optimizer = sgd(0.1, 0.4)
    scheduler = build(optimizer)
    assert moves(optimizer, lambda: scheduler.step()) == pytest.approx(
        np.outer(DOUBLING, [0.25, 1])
    )
    assert scheduler.last_epoch == 0
    optimizer.step()
    scheduler.step()
    assert scheduler.last_epoch == 1


def test_a_scheduler_is_put_back_when_the_step_holds_only_its_method():
    optimizer = sgd(0.5)
    scheduler = lr_scheduler.StepLR(optimizer, 50)
    before = scheduler.state_dict()
    moves(optimizer, scheduler.step)
    assert scheduler.state_dict() == before


@pytest.mark.filterwarnings("ignore:Detected call of")
def test_the_scheduler_of_another_optimizer_goes_on():
    other = lr_scheduler.StepLR(sgd(1.0), 50)
    moves(sgd(0.5), lambda: other.step())
    assert other.last_epoch == 10
    assert "__getattribute__" not in vars(lr_scheduler.LRScheduler)


def test_a_step_that_sets_the_rate_itself_is_refused():
    optimizer = sgd(0.5)
    with pytest.raises(lp.ScheduleError, match=r"changed the rates from \[1.0\] to \[3.0\]"):
        moves(optimizer, lambda: optimizer.param_groups[0].update(lr=3.0))
    assert optimizer.param_groups[0]["lr"] == 0.5


@pytest.mark.parametrize("curvatures", [(2.0,), (10.0,), (1e4,), (0.1, 1.0, 10.0)])
@pytest.mark.parametrize("steps", [50, 100, 300])
def test_the_peak_is_stable_and_useful_on_a_quadratic(curvatures, steps):
    limit = 2 / max(curvatures)
    result = range_test(*quadratic(curvatures), steps=steps, high=1000)
    assert result.stopped == "diverged"
    assert limit / 100 < result.peak < limit < result.rates[-1] < 1000
    assert len(result.losses) == len(result.rates)


@pytest.mark.parametrize("change", [{"offset": -20}, {"offset": -2}, {"scale": 1e-9}])
def test_the_sign_and_scale_of_the_loss_do_not_matter(change):
    assert range_test(*quadratic(**change)).peak == range_test(*quadratic()).peak


@pytest.mark.parametrize("end", [math.nan, math.inf, -math.inf])
def test_a_loss_that_is_not_finite_stops_it_at_once(end):
    result = replay([9] * 6 + [5, 1, 1, 1, end], low=1, high=2**19, steps=20)
    assert (len(result.losses), result.stopped) == (11, "diverged")
    assert result.peak == 32  # The update at a rate of 64 brought the loss to 1.


def test_two_bad_batches_in_a_row_are_not_divergence():
    assert replay([1.0] * 30 + [1e6] * 2 + [1.0] * 68).stopped == "finished"


NOISE = np.random.default_rng(0).normal(size=100).tolist()


@pytest.mark.parametrize(
    ("losses", "stopped", "words"),
    [
        (range(100, 0, -1), "finished", "fell, but never diverged up to a rate of 10. Raise high"),
        ([2.5] * 100, "finished", "never fell by more than its noise, nor diverged"),
        (NOISE, "finished", "never fell by more than its noise, nor diverged"),
        (NOISE[:50] + [1e308] * 50, "diverged", "never fell by more than its noise, and had"),
        ([1, math.inf], "diverged", "smaller low"),
        ([math.nan], "diverged", "nan from the start"),
        (range(30, 0, -1), "exhausted", "ran out after 30 steps"),
        ([], "exhausted", "ran out after 0 steps"),
    ],
)
def test_without_a_fall_and_a_divergence_it_says_why_there_is_no_peak(
    losses, stopped, words, capsys
):
    result = replay(losses)
    assert (result.peak, result.stopped) == (None, stopped)
    assert words in str(result)
    if len(result.losses) > 1:
        result.plot()
        assert words in capsys.readouterr().out
        assert "<svg" in result._repr_svg_()
    else:
        assert result._repr_svg_() is None
        with pytest.raises(lp.ScheduleError, match=words):
            result.plot()


@pytest.mark.parametrize("loss", [2, np.float32(2), torch.tensor([2.0], dtype=torch.bfloat16)])
def test_any_single_number_is_a_loss(loss):
    assert replay([loss] * 10, steps=10).losses == (2.0,) * 10


@pytest.mark.parametrize("loss", [None, True, "2", torch.ones(2), (1.0, 0.5), {"loss": 1.0}])
def test_anything_else_is_refused(loss):
    with pytest.raises(lp.ScheduleError, match=r"step returned .* return loss"):
        replay([loss])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model": None}, "model=None is not a torch.nn.Module"),
        ({"model": nn.LazyLinear(1)}, "lazy layers"),
        ({"optimizer": "adam"}, "optimizer='adam' is not"),
        ({"optimizer": torch.optim.Optimizer([torch.ones(1)], {"lr": None})}, "lr=None"),
        ({"step": 0.5}, "step=0.5 is not a function"),
        ({"step": lambda: 1.0}, "no update in 20 calls"),
        ({"step": lambda: 1.0, "steps": 10}, "no update in 10 calls"),
        ({"low": 0}, "low=0 is not above 0"),
        ({"high": math.inf}, "high=inf is not a finite number"),
        ({"low": "1e-2", "high": 0.01}, "low=0.01 is not below high=0.01"),
        ({"steps": 9}, "steps=9 is too small. Use 10 or more"),
        ({"steps": 20.5}, "steps=20.5 is not a whole number"),
        ({"keep": torch.Generator()}, r"keep=.* \[brackets\]"),
        ({"keep": [iter([])]}, "keep holds <list_iterator .* cannot be put back"),
        ({"keep": [SimpleNamespace(state_dict=dict)]}, "load_state_dict"),
    ],
)
def test_bad_arguments(change, words):
    arguments = dict(zip(("model", "optimizer", "step"), quadratic(), strict=True))
    with pytest.raises(lp.ScheduleError, match=words):
        range_test(**arguments | change)


def test_the_result_is_a_value():
    result = range_test(*quadratic())
    assert {pickle.loads(pickle.dumps(result))} == {range_test(*quadratic())}
    assert str(result).startswith(f"Suggested peak: {result.peak}.")
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.peak = 1.0


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, capsys, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    range_test(*quadratic())
    assert "Range test" in screen.getvalue() if terminal else not screen.getvalue()
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("encoding", "width"), [("utf-8", 80), ("ascii", 40)])
def test_the_text_plot_fits_the_terminal(monkeypatch, encoding, width):
    screen = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setenv("COLUMNS", str(width))
    range_test(*quadratic()).plot()
    screen.seek(0)
    *picture, verdict = screen.read().splitlines()
    assert max(map(len, picture)) == width
    assert picture[-2].split()[0] == "1e-7"
    assert verdict.startswith("Suggested peak")


def test_the_plot_goes_into_a_file(tmp_path):
    result = range_test(*quadratic())
    result.plot(str(tmp_path / "range.png"))
    assert (tmp_path / "range.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(lp.ScheduleError, match=r"End its name in \.png"):
        result.plot(tmp_path / "range.txt")
    with pytest.raises(lp.ScheduleError, match="path=3 is no file name"):
        result.plot(3)


RANKS = """
import torch
from pathlib import Path
from lrplan.adapters.torch import range_test

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

def step():
    optimizer.zero_grad()
    loss = (model(torch.randn(64, 4) * (1 + rank)) - 3).square().mean()
    loss.backward()
    optimizer.step()
    return loss

result, again = (range_test(model, optimizer, step) for _ in range(2))
assert result.peak and result == again
step()
Path(f"{rank}.txt").write_text(str(result.losses))
torch.distributed.destroy_process_group()
"""


def test_ranks_stop_together_and_agree(launch, tmp_path):
    (tmp_path / "ranks.py").write_text(RANKS)
    launch(tmp_path / "ranks.py", processes=2)
    assert (tmp_path / "0.txt").read_text() == (tmp_path / "1.txt").read_text()


def test_the_schedulers_of_other_optimizers_and_their_class_are_left_alone():
    model, other = torch.nn.ParameterList([torch.ones(1)]), torch.optim.SGD([torch.zeros(1)], lr=1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
    own, others = (torch.optim.lr_scheduler.StepLR(each, 1000) for each in (optimizer, other))
    attributes = dict(vars(torch.optim.lr_scheduler.LRScheduler))

    def step():
        assert dict(vars(torch.optim.lr_scheduler.LRScheduler)) == attributes
        optimizer.step(), own.step(), other.step(), others.step()
        return 1.0

    range_test(model, optimizer, step, steps=10)
    assert (own.last_epoch, others.last_epoch) == (0, 10)
