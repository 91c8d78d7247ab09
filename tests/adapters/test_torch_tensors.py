"""A rate that is a tensor stays that tensor, since compiled code and CUDA graphs hold it."""

import copy
import shutil
import subprocess
import sys

import pytest
import torch
from pytest import approx
from torch.utils._python_dispatch import TorchDispatchMode
from torch_helpers import ORDERS, applied, first, resumed, sgd, through_disk, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler, _private
from lrplan.adapters.torch._cuda_graphs import require_tensors

PLAN = lp.linear(total=20)


def adam(rate=None, **options):
    rate = torch.tensor(0.5) if rate is None else rate
    return torch.optim.AdamW([weight()], rate, weight_decay=0, **options)


@pytest.mark.parametrize("order", ["optimizer scheduler", "scheduler optimizer"])
def test_a_load_keeps_the_tensors_of_the_rate_and_the_betas(order):
    scheduler = Scheduler(optimizer := adam(), PLAN, beta1=lp.ramp(0.8, 0.4))
    applied(optimizer, scheduler, 10)
    saved = copy.deepcopy(through_disk(optimizer, scheduler))
    applied(optimizer, scheduler, 5)
    group = optimizer.param_groups[0]
    held = [group["lr"], *group["betas"]]
    for name in order.split():
        {"optimizer": optimizer, "scheduler": scheduler}[name].load_state_dict(
            saved[name == "scheduler"]
        )
    group = optimizer.param_groups[0]
    assert [*map(id, [group["lr"], *group["betas"]])] == [*map(id, held)]
    assert [*map(float, held)] == approx([0.25, 0.6, 0.999])
    scheduler.step()
    assert float(held[0]) == approx(0.225)


@pytest.mark.parametrize("order", ORDERS[:2])
def test_a_checkpoint_with_a_float_fills_the_scripts_tensor(order):
    applied(old := sgd(0.5), scheduler := Scheduler(old, PLAN), 10)
    rate = torch.tensor(0.5)
    pair = resumed(through_disk(old, scheduler), order, sgd(rate), lambda o: Scheduler(o, PLAN))
    assert pair[0].param_groups[0]["lr"] is rate
    assert first(applied(*pair, 2)) == approx([0.25, 0.225])


def test_a_rate_that_the_script_turns_into_a_tensor_later_stays_one():
    scheduler = Scheduler(optimizer := sgd(0.3), PLAN)
    rate = optimizer.param_groups[0]["lr"] = torch.tensor(0.3)
    assert first(applied(optimizer, scheduler, 3)) == approx([0.3, 0.285, 0.27])
    assert optimizer.param_groups[0]["lr"] is rate


def test_many_tensor_rates_are_written_together_and_not_read():
    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), keywords=None):
            calls.append(function)
            return function(*args, **keywords or {})

    rates, calls = [torch.tensor(n / 100) for n in range(1, 101)], []
    scheduler = Scheduler(sgd(*rates), PLAN)
    scheduler.step()
    assert [*map(float, rates)] == approx([0.95 * n / 100 for n in range(1, 101)])
    with Counter():
        scheduler.step()
    assert len(calls) == 2


def test_what_a_graph_would_freeze_is_refused():
    def capture(optimizer, *args, **options):
        scheduler = Scheduler(optimizer, *args, **options)
        require_tensors(optimizer, scheduler._driver, may_change=False)

    with pytest.raises(lp.ScheduleError, match=r"freeze lr at 0.5.*as a tensor"):
        capture(adam(0.5), PLAN)
    with pytest.raises(lp.ScheduleError, match="freeze lr"):
        capture(adam(0.5), "constant()", plateau=lp.Plateau())
    with pytest.raises(lp.ScheduleError, match="freeze weight_decay"):
        capture(adam(), PLAN, weight_decay=lp.ramp(0.1, 1))
    capture(adam(), PLAN, beta1=lp.ramp(0.8, 0.4))
    capture(adam(0.5), "constant()")


def test_torch_has_every_private_name_and_a_missing_one_is_noticed(monkeypatch):
    assert _private.missing_names() == []
    assert _private.has_hooks(sgd())
    monkeypatch.delattr(torch, "_foreach_zero_")
    assert _private.missing_names() == ["torch._foreach_zero_"]


ON_A_GPU = """
import copy, sys, torch, lrplan as lp
from lrplan.adapters.torch import Scheduler

case, plan = sys.argv[1], lp.linear(0.1, total=20)
weight = torch.nn.Parameter(torch.zeros(8, device="cuda"))
weight.grad = torch.ones_like(weight)
rate = 0.1 if case == "float" else torch.tensor(0.1, device="cuda")
optimizer = torch.optim.AdamW([weight], rate, weight_decay=0, capturable=True)
scheduler = Scheduler(optimizer, plan)
for _ in range(3):
    optimizer.step()
saved = copy.deepcopy(optimizer.state_dict())
if case == "through the CPU":
    saved["param_groups"][0]["lr"] = saved["param_groups"][0]["lr"].cpu()
    optimizer.load_state_dict(saved)
    scheduler.seek(0)
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    optimizer.step()
if case == "loaded later":
    state = list(optimizer.state.values())  # The graph still uses these.
    optimizer.load_state_dict(saved)
    scheduler.seek(0)
for step in range(20):
    before = weight[0].item()
    graph.replay(), scheduler.step()
    assert abs(before - weight[0].item() - plan(step)) < 1e-4
"""


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no CUDA device")
@pytest.mark.parametrize("case", ["tensor", "float", "through the CPU", "loaded later"])
def test_a_cuda_graph_follows_the_curve_or_is_refused(case, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    done = subprocess.run([sys.executable, "-c", ON_A_GPU, case], capture_output=True, text=True)
    assert "would freeze lr" in done.stderr if case == "float" else not done.returncode, done.stderr
