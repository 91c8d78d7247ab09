"""What the torch, transformers and timm dialects add to the libraries, and say about them."""

import numpy as np
import pytest
from cases import child
from jit import jitted

import lrplan as lp

BILLION = 10**9


def chained(*children):
    return lp.dialect("torch.ChainedScheduler", lr=1, schedulers=children)


def sequential(*children, at):
    return lp.dialect("torch.SequentialLR", lr=1, schedulers=children, milestones=at)


WARM = child("LinearLR", start_factor=0.1, total_iters=10)


def test_the_trainers_lengths():
    plan = lp.parse("transformers.cosine(lr=1, warmup_ratio=0.03)")
    assert plan.total is None
    assert [(p.name, p.end) for p in plan.over(101).phases] == [("warm-up", 4), ("decay", 101)]
    both = lp.parse("transformers.linear(lr=1, warmup_ratio=0.5, num_warmup_steps=2).over(100)")
    assert both(2) == 1
    assert lp.parse("transformers.constant_with_warmup(lr=1, num_warmup_steps=4)")(1) == 0.25


@pytest.mark.parametrize(
    "text",
    [
        "torch.StepLR(lr=1, step_size=1, gamma=0.5, interval=epoch)",
        "torch.ChainedScheduler(lr=1, interval=epoch, schedulers=[{name: ExponentialLR, "
        "params: {gamma: 0.5}}, {name: ConstantLR, params: {factor: 1}}])",
        "timm.StepLRScheduler(lr=1, decay_t=1, decay_rate=0.5)",
    ],
)
def test_epochs(text):
    s = lp.parse(text).over(lp.Run("3 epochs", steps_per_epoch=2))
    assert s.values().tolist() == [1, 1, 0.5, 0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("s", "rule", "option"),
    [
        ("transformers.constant(lr=1, num_warmup_steps=5)", "warmup-ignored", "num_warmup_steps"),
        (
            "transformers.reduce_lr_on_plateau(lr=1, warmup_ratio=0.1)",
            "warmup-ignored",
            "warmup_ratio",
        ),
        (
            "transformers.linear(lr=1, num_warmup_steps=5, warmup_ratio=0.1)",
            "no-effect",
            "warmup_ratio",
        ),
        ("transformers.constant_with_warmup(lr=1, min_lr=0.1)", "no-effect", "min_lr"),
        ("transformers.cosine_with_min_lr(lr=1, min_lr_rate=1)", "flat-decay", "min_lr_rate"),
        ("timm.CosineLRScheduler(lr=1, t_initial=9, lr_min=1)", "flat-decay", "lr_min"),
        ("torch.CosineAnnealingLR(lr=1, T_max=9, eta_min=1)", "flat-decay", "eta_min"),
        ("torch.ReduceLROnPlateau(lr=1, min_lr=1)", "flat-decay", "min_lr"),
        ("torch.MultiStepLR(lr=1, milestones=[22.5])", "no-effect", "milestones"),
        ("torch.CyclicLR(base_lr=0, max_lr=1, gamma=0.9)", "no-effect", "gamma"),
        (
            chained(WARM, child("CosineAnnealingWarmRestarts", T_0=9)),
            "warmup-ignored",
            "schedulers",
        ),
    ],
    ids=str,
)
def test_flaws(s, rule, option):
    notes = lp.parse(str(s)).notes
    assert [(n.kind, n.key) for n in notes if hasattr(n, "kind")] == [(rule, option)]


@pytest.mark.parametrize(
    ("s", "phases"),
    [
        (
            sequential(WARM, child("CosineAnnealingLR", T_max=30), at=[20]),
            {"warm-up": 0, "stable": 10, "decay": 20, "rise": 50, "waves": 80},
        ),
        (
            chained(WARM, child("PolynomialLR", total_iters=50)),
            {"warm-up": 0, "decay": 10, "floor": 50},
        ),
        ("torch.OneCycleLR(max_lr=1, total_steps=50)", {"warm-up": 0, "decay": 14, "floor": 50}),
        (
            "transformers.cosine_with_restarts(lr=1, num_cycles=2, num_training_steps=50)",
            {"decay": 0, "restarts": 25, "floor": 50},
        ),
        (
            "timm.PolyLRScheduler(lr=1, t_initial=9, cycle_mul=2, cycle_limit=2, "
            "t_in_epochs=False)",
            {"decay": 0, "restarts": 9, "floor": 27},
        ),
    ],
)
def test_phases(s, phases):
    assert {p.name: p.start for p in lp.parse(str(s)).over(100).phases} == phases


def test_timm_drops_where_floating_point_does_under_jit_too():
    for period in (2.4, 1.1, 0.3, 1.1 * 100, 7.123456):
        s = lp.dialect(
            "timm.StepLRScheduler", lr=1, decay_t=period, decay_rate=0.99, t_in_epochs=False
        )
        want = [0.99 ** (t // period) for t in range(400)]
        np.testing.assert_allclose(s.values(400), want, rtol=1e-12)
        np.testing.assert_allclose(jitted(s)(np.arange(400)), want, atol=1e-6)


def test_timms_plateau_waits_for_the_warm_up():
    plan = lp.dialect("timm.PlateauLRScheduler", lr=1, warmup_t=2, patience_t=0, decay_rate=0.5)
    s = plan.over(lp.Run(steps_per_epoch=10))
    plateau = s.plateau
    assert [plateau.observe(0.7, s, step) for step in (10, 20, 30, 40)] == [False] * 3 + [True]
    assert [s(9), s(10), s(20), plateau.value(s, 40)] == [0, 0.5, 1, 0.5]


def test_timms_noise_is_noted():
    assert (
        "without the noise"
        in lp.parse("timm.StepLRScheduler(lr=1, decay_t=3, noise_range_t=[1, 2])").notes[0]
    )


def test_a_billion_steps_need_no_table():
    half = BILLION // 2
    cosine = child("CosineAnnealingLR", T_max=BILLION)
    long_warm = child("LinearLR", start_factor=0.5, total_iters=half)
    halfway = [
        (sequential(long_warm, cosine, at=[half]), 1),
        (chained(long_warm, cosine), 0.5),
        (chained(child("CosineAnnealingLR", T_max=BILLION, eta_min=0.1), WARM), 0.55),
        (chained(cosine, child("StepLR", step_size=10**6, gamma=0.999)), 0.5 * 0.999**500),
        (chained(child("ExponentialLR", gamma=1 - 1e-9), WARM), np.exp(-0.5)),
        (lp.parse("transformers.cosine_with_restarts(lr=1, num_cycles=3)"), 0.5),
        (lp.parse("timm.CosineLRScheduler(lr=1, t_initial=1e9, t_in_epochs=False)"), 0.5),
    ]
    rates = [s.over(BILLION)(half) for s, _ in halfway]
    assert rates == pytest.approx([want for _, want in halfway], rel=1e-6)


def test_a_chain_without_a_closed_form():
    s = chained(
        child("CosineAnnealingLR", T_max=10**5, eta_min=0.01), child("ExponentialLR", gamma=0.9999)
    )
    short = s.over(20_000)
    assert short(20_000) == short(30_000) < short(19_999)
    assert "held" in short.notes[-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("torch.LambdaLR(lr=1)", "capture"),
        ("torch.LinearLR(lr=1, start_factor=0)", "start_factor=0"),
        ("torch.StepLR(lr=1, step_size=3, last_epoch=5)", "last_epoch=5"),
        ("torch.OneCycleLR(max_lr=[1, 2], total_steps=50)", "one parameter group"),
        ("torch.OneCycleLR(max_lr=1)", "total_steps"),
        ("torch.SequentialLR(lr=1, schedulers=[{name: LinearLR}], milestones=[3])", "0 entries"),
        ("torch.ChainedScheduler(lr=1, schedulers=[{name: LinearRL}])", "'LinearLR'"),
        ("torch.ChainedScheduler(lr=1, schedulers=[{name: ReduceLROnPlateau}])", "cannot nest"),
        (
            "torch.ChainedScheduler(lr=1, schedulers=[{name: LinearLR, params: {total_iters: 1e6}},"
            " {name: CosineAnnealingLR, params: {T_max: 1e7, eta_min: 0.1}}])",
            "500,000",
        ),
        ("transformers.cosine_with_min_lr(lr=1)", "exactly one"),
        ("transformers.cosine(lr=1, min_lr=0.1)", "no option 'min_lr'"),
        ("transformers.polynomial(lr=1e-8)", "lr_end"),
        ("timm.WSDLRScheduler(lr=1, t_initial=5, decay_t=6)", "decay_t=6"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(lp.ScheduleError, match=message):
        _ = lp.parse(text).notes


def test_the_refusal_of_a_nested_later_child_ends_with_its_way_out():
    inner = child("ChainedScheduler", schedulers=[child("ExponentialLR", gamma=0.9)])
    with pytest.raises(lp.ScheduleError, match=r"inner schedulers in the outer one\.$"):
        sequential(child("ConstantLR"), inner, at=[5]).over(20)(10)
