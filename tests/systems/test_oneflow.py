"""Tests that build a graph are isolated: any graph can crash, on OneFlow's own schedulers too."""

import numpy as np
import oneflow as flow
import pytest
from cases import PLAN, assert_planned, each, recorded, regression
from drop_ins import check_libai, check_loops
from isolation import isolated

import lrplan as lp
from lrplan.adapters.oneflow import Scheduler
from lrplan.compat.libai import WarmupCosineLR


def sgd(*rates, **options):
    groups = [{"params": [flow.nn.Parameter(flow.zeros(1))], "lr": rate} for rate in rates]
    return flow.optim.SGD(groups, lr=1.0, **options)


@each(recorded("libai"))
def test_recorded(case):
    check_libai(case, sgd)


class Model(flow.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = flow.nn.Linear(4, 1)
        self.probe = flow.nn.Parameter(flow.zeros(1))
        self.slow_probe = flow.nn.Parameter(flow.zeros(1))

    def forward(self, x, y, sign):
        loss = ((self.layer(x) - y) ** 2).mean()
        (loss + (self.probe + self.slow_probe).sum() * sign).backward()
        return loss


class Graph(flow.nn.Graph):
    def __init__(self, job):
        super().__init__()
        self.model = job.model
        self.add_optimizer(job.optimizer, lr_sch=job.scheduler)

    def build(self, x, y, sign):
        return self.model(x, y, sign)


class Job:
    def __init__(self, build, graph, slow=0.1):
        self.model = model = Model()
        groups = [[*model.layer.parameters(), model.probe], 0.1], [[model.slow_probe], slow]
        self.optimizer = flow.optim.SGD([{"params": p, "lr": lr} for p, lr in groups], lr=0.1)
        self.scheduler = build(self.optimizer)
        self.graph = Graph(self) if graph else None
        self.parts = [self.graph or model, self.optimizer, self.scheduler]

    def train(self, updates):
        x, y = map(flow.tensor, regression())
        probes = self.model.probe, self.model.slow_probe
        for sign in [(-1.0) ** n for n in range(updates)]:  # Alternating keeps the probes small.
            before = np.array([probe.item() for probe in probes])
            loss = (self.graph or self.model)(x, y, flow.tensor(sign)).item()
            if not self.graph:
                self.optimizer.step(), self.optimizer.zero_grad()
            self.scheduler.step()
            yield *(before - [probe.item() for probe in probes]) * sign, loss


def broken_run(build, graph, folder):
    first, second = Job(build, graph), Job(build, graph)
    history = [*first.train(7)]
    flow.save([part.state_dict() for part in first.parts], str(folder / "saved"))
    saved = flow.load(str(folder / "saved"))
    if graph:
        second.model.load_state_dict(first.model.state_dict())
    for part, state in zip(second.parts, saved, strict=True):
        part.load_state_dict(state)
    rates, _, losses = zip(*history, *second.train(13), strict=True)
    assert losses[-1] < losses[0] / 10
    return rates


@pytest.mark.parametrize("graph", [False, True])
@isolated
def test_a_model_trains_on_the_plan_across_a_resume(graph, tmp_path):
    assert_planned(broken_run(lambda o: Scheduler(o, PLAN.over(20)), graph, tmp_path))


@pytest.mark.parametrize("graph", [False, True])
@isolated
def test_a_model_trains_on_the_drop_in_across_a_resume(graph, tmp_path):
    rates = broken_run(lambda o: WarmupCosineLR(o, 20, 0.1, 4), graph, tmp_path)
    s = lp.dialect("libai.WarmupCosineLR", lr=0.1, max_iter=20, warmup_factor=0.1, warmup_iter=4)
    np.testing.assert_allclose(rates, s.values(), atol=1e-7)


LIBAI = "lr=0.2, max_iter=12, warmup_factor=0.1, warmup_iter=3"


@pytest.mark.parametrize(
    "text",
    [
        "constant(0.3, warmup=4, start=10%)",
        "constant(0)",
        "cosine(0.02, warmup=5, floor=10%, total=20) * 3",
        "polynomial(0.2, warmup=5, power=0.9, floor=1%, total=20)",
        "wsd(0.2, warmup=3, decay=10, shape=exponential, floor=1%, total=20)",
        "step(0.2, warmup=3, every=4, factor=0.5, floor=10%)",
        "step(0.2, every=4, factor=0)",
        "exponential(0.2, warmup=3, factor=0.5, every=3, floor=10%)",
        "multistep(0.2, warmup=6, at=[4, 9, 9, 15], factor=0.5)",
        "piecewise({2: 0.1, 5: 0.2, 9: 0.05, 20: 0.15})",
        "cosine(0.2, total=7).repeat(shrink=0.5).warmup(3)",
        "cosine(0.2, floor=10%, total=7).repeat()",
        f"libai.WarmupCosineAnnealingLR({LIBAI}, eta_min=0.01)",
        f"libai.WarmupPolynomialLR({LIBAI}, power=2, cycle=True)",
    ],
)
@isolated
def test_a_graph_applies_the_schedule_to_each_group(text):
    s = lp.parse(text)
    fast, slow, _ = zip(*Job(lambda o: Scheduler(o, s), True, 0.025).train(30), strict=True)
    np.testing.assert_allclose([fast, slow], np.outer([1, 0.25], s.values(30)), atol=1e-6 * s.peak)


@isolated
def test_a_graph_gives_groups_their_own_schedules():
    job = Job(lambda o: Scheduler(o, ["linear(0.4, total=4)", "constant(0.01)"]), True)
    rates = np.array([*job.train(3)])[:, :2]
    np.testing.assert_allclose(rates, [[0.4, 0.01], [0.3, 0.01], [0.2, 0.01]], rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("inverse_sqrt(0.1, warmup=4)", {}),
        ("one_cycle(0.1, total=20)", {}),
        ("step(0.1, every=4, factor=2)", {}),
        ("constant(0.1)", {"plateau": lp.Plateau()}),
        ("constant(0.1)", {"momentum": lp.hold(0.0)}),
    ],
)
@isolated
def test_what_a_graph_cannot_do_is_refused_and_works_eagerly(text, options):
    with pytest.raises(lp.ScheduleError, match="eager mode"):
        next(Job(lambda o: Scheduler(o, text, **options), True).train(1))
    rates = [rate for rate, *_ in Job(lambda o: Scheduler(o, text, **options), False).train(9)]
    np.testing.assert_allclose(rates, lp.parse(text).values(9), atol=1e-7)


def test_it_works_inside_oneflows_own_wrappers():
    optimizer = sgd(1.0)
    wrapper = flow.optim.lr_scheduler.WarmUpLR(Scheduler(optimizer, "linear(0.5, total=10)"), 0, 2)
    for _ in range(5):
        wrapper.step()
    assert optimizer.param_groups[0]["lr"] == 0.25


@isolated
def test_a_graph_that_has_run_refuses_edits_and_gives_the_saved_step():
    job = Job(lambda o: Scheduler(o, "constant(0.1)"), True)
    for _ in range(3):
        job.graph(*map(flow.tensor, (*regression(), 1.0)))
    with pytest.raises(lp.ScheduleError, match="before the graph first runs"):
        job.scheduler.cooldown(over=4)
    with pytest.raises(lp.ScheduleError, match="seek cannot move it"):
        job.scheduler.seek(9)
    assert job.scheduler.state_dict()["last_step"] == 3


@isolated
def test_a_graph_that_would_start_the_schedule_again_is_refused():
    job = Job(lambda o: Scheduler(o, "linear(total=9)"), True)
    job.scheduler.seek(5)
    with pytest.raises(lp.ScheduleError, match="Load the graph's state"):
        next(job.train(1))


@pytest.mark.parametrize("graph", [False, True])
@isolated
def test_a_relative_schedule_applies_a_groups_scale_once(graph):
    def build(optimizer):
        optimizer.param_groups[1]["lr_scale"] = 0.5
        return Scheduler(optimizer, "linear(total=4)")

    rates = np.array([*Job(build, graph).train(2)])[:, :2]
    np.testing.assert_allclose(rates, [[0.1, 0.05], [0.075, 0.0375]], rtol=1e-6)


def test_wrong_loops_are_refused():
    check_loops(lambda: Job(lambda o: Scheduler(o, "linear(warmup=10, total=100)"), False))
