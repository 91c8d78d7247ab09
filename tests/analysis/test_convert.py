import json
import re

import jax
import numpy as np
import pytest
from cases import each, peers
from generated import schedules, seeded
from hypothesis import given
from torch_helpers import applied, first, sgd

import lrplan as lp
from lrplan.cli import main

WARM = "3e-4, warmup=20, total=200"
EVERYWHERE = "torch transformers timm optax megatron fairseq mindformers"
EXACT = {
    f"constant({WARM})": f"{EVERYWHERE} keras libai",
    f"linear({WARM})": EVERYWHERE,
    f"linear({WARM}, floor=10%)": EVERYWHERE,
    f"cosine({WARM})": f"{EVERYWHERE} keras",
    f"cosine({WARM}, floor=10%)": f"{EVERYWHERE} keras",
    f"cosine({WARM}, start=10%)": "torch timm optax keras megatron fairseq mindformers",
    "cosine(0.1, total=200)": f"{EVERYWHERE} keras libai graphcore",
    f"polynomial({WARM}, power=0.9)": "torch transformers timm optax fairseq mindformers",
    "polynomial(0.1, floor=1%, total=200)": "transformers timm optax keras fairseq libai graphcore",
    f"wsd({WARM})": "torch transformers timm optax megatron mindformers",
    f"wsd({WARM}, shape=cosine, floor=10%)": "torch timm optax megatron mindformers",
    f"wsd({WARM}, shape=1-sqrt)": "transformers megatron",
    f"wsd({WARM}, shape=exponential, floor=1%)": "torch optax fairseq",
    f"inverse_sqrt({WARM})": "transformers timm megatron fairseq",
    f"step({WARM}, every=30, factor=0.5)": "torch timm optax fairseq libai",
    "step(0.1, every=30, total=200)": "torch timm optax keras fairseq libai graphcore megengine",
    "multistep(0.1, at=[50, 90, 90], total=200)": "torch timm optax keras graphcore megengine",
    f"step({WARM}, every=30, factor=0.5, floor=10%)": "fairseq",
    f"exponential({WARM}, factor=0.98)": "torch timm optax fairseq",
    "exponential(0.1, floor=1%, total=200)": "torch timm optax keras fairseq libai",
    "one_cycle(0.1, total=200)": "torch",
    "cyclic(0.1, period=40, floor=10%, total=200)": "torch optax fairseq",
    "cosine(0.1, total=30).repeat(grow=2).over(200)": "torch timm optax keras fairseq mindformers",
    "cosine(0.1, total=40).repeat(shrink=0.5).over(200)": "timm optax keras fairseq",
    "restarts(0.1, period=30, grow=2, total=200)": "torch timm optax keras fairseq mindformers",
    "restarts(0.1, period=50, warmup=5, total=200)": "torch optax",
    f"wsd({WARM}, decay=180, shape=1-square)": "timm",
    f"wsd({WARM}, shape=rex)": "",
    "piecewise({0: 0, 30: 0.1, 90: 0.02, 150: 0.05, 200: 0})": "torch optax",
    "cosine(0.1, total=200).warmup(20, mode=overlay)": "libai",
    "linear(0.1, total=200).staircase(25)": "torch optax keras graphcore fairseq",
    "fairseq.tri_stage(lr=0.1, warmup_steps=20, hold_steps=30, decay_steps=400).over(200)": "optax",
    "transformers.cosine(lr=0.1, num_warmup_steps=20).over(200)": f"{EVERYWHERE} keras",
    "deepspeed.WarmupDecayLR(total_num_steps=200, warmup_num_steps=20)": "deepspeed",
    "timm.CosineLRScheduler(lr=0.1, t_initial=200, warmup_t=20, t_in_epochs=False)": "timm",
}
PAIRS = [(text, to) for text, targets in EXACT.items() for to in [*targets.split(), "python"]]


def rates_of(code, to, count):
    """Run emitted code in the real library."""
    scope = {"optimizer": sgd(7.0)}
    exec(code, scope)  # noqa: S102
    if "scheduler" in scope:
        return first(applied(scope["optimizer"], scope["scheduler"], count))
    if to == "python":
        return [scope["schedule"](n) for n in range(count)]
    return jax.vmap(scope["schedule"])(np.arange(count))


def assert_runs(result, to, s):
    if to in ("torch", "transformers", "optax", "keras", "python"):
        tolerance = 2e-6 if to in ("optax", "keras") else 1e-9
        count = min(s.total, 3000)
        got = rates_of(result.code, to, count)
        np.testing.assert_allclose(got, s.values(count), rtol=0, atol=tolerance * s.peak)


@pytest.mark.filterwarnings("ignore:::torch")
@pytest.mark.parametrize(("text", "to"), PAIRS)
def test_what_a_target_can_express_is_exact_and_its_code_runs(text, to):
    s, result = lp.parse(text), lp.convert(text, to)
    assert result.exact, result.notes
    if to != "python":
        back = lp.dialect(f"{to}.{result.name}", **json.loads(json.dumps(result.params)))
        np.testing.assert_allclose(back.values(s.total), s.values(), rtol=0, atol=1e-9 * s.peak)
    assert_runs(result, to, s)


@pytest.mark.filterwarnings("ignore:::torch", "ignore:Both num_training_steps")
@each(peers())
def test_each_recorded_scheduler_converts_to_its_own_library(case):
    s = lp.dialect(f"{case['dialect']}.{case['name']}", **case["params"]).over(case["steps"][-1])
    result = lp.convert(s, case["dialect"])
    assert result.exact
    if case["dialect"] in ("torch", "transformers"):
        assert_runs(result, case["dialect"], s)


@seeded(25)
@given(schedules())
def test_any_schedule_gets_a_true_verdict_from_every_target(s):
    s = s.cooldown(at=0, over=300) if s.total > 20_000 else s
    assert_runs(lp.convert(s, "python"), "python", s)
    for to in f"{EVERYWHERE} keras deepspeed libai graphcore megengine".split():
        try:
            result = lp.convert(s, to, approximate=True)
        except lp.ScheduleError as error:
            assert "refuses every scheduler" in str(error)  # noqa: PT017
            continue
        if result.name == "LambdaLR":
            assert result.exact
            assert_runs(result, to, s)
            continue
        theirs = lp.dialect(f"{to}.{result.name}", **result.params).values(s.total)
        error = abs(theirs - s.values()).max() / (s.peak or 1)
        assert (result.max_error, result.exact) == (pytest.approx(error), error <= 1e-9)


@pytest.mark.parametrize(("peak", "bases"), [("3e-4, ", [3e-4, 3e-4]), ("", [7.0, 0.5])])
def test_an_inverse_square_root_becomes_a_lambda_lr(peak, bases):
    result = lp.convert(f"inverse_sqrt({peak}warmup=20)", "torch")
    assert (result.exact, result.name, result.params) == (True, "LambdaLR", None)
    scope = {"optimizer": sgd(7.0, 0.5)}
    exec(result.code, scope)  # noqa: S102
    factors = [min(n / 20, (20 / max(n, 1)) ** 0.5) for n in range(100)]
    rates = applied(scope["optimizer"], scope["scheduler"], 100)
    np.testing.assert_allclose(rates, np.outer(factors, bases), rtol=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        f"wsd({WARM}, shape=rex)",
        f"wsd({WARM}, shape=1-sqrt)",
        "cosine(0.1, total=40).repeat(shrink=0.5).over(200)",
        "chain(cosine(0.1, total=50), inverse_sqrt(0.05, warmup=10, total=150))",
        "timm.TanhLRScheduler(lr=0.1, t_initial=200, t_in_epochs=False)",
    ],
)
def test_any_curve_that_torch_has_no_class_for_becomes_a_lambda_lr(text):
    result = lp.convert(text, "torch")
    assert (result.exact, result.name) == (True, "LambdaLR")
    assert_runs(result, "torch", lp.parse(text))


@pytest.mark.parametrize("to", ["optax", "keras"])
def test_a_steep_rise_does_not_overflow_the_guess_of_an_exponential(to):
    s = lp.parse(
        "chain(ramp(5.7, 8.7, over=310), ramp(4.8, 7.2, over=116), table([1e-4, 8, 0.3, 0.3, 1.5]),"
        " hold(over=128))"
    )
    assert lp.convert(s, to, approximate=True).max_error <= 1


def test_what_cannot_be_expressed_is_withheld_unless_asked_for(capsys):
    command = ["convert", f"cosine({WARM})", "--to", "deepspeed"]
    assert main(command) == 1
    out, err = capsys.readouterr()
    assert not out
    assert "departs at step 1" in " ".join(err.split())
    assert main([*command, "--approximate", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["exact"], result["name"]) == (False, "WarmupCosineLR")
    assert json.loads(result["code"])["scheduler"]["type"] == "WarmupCosineLR"
    assert 0 < result["max_error"] < 0.06


def test_a_departure_beyond_a_million_steps_is_found():
    s = lp.chain(lp.hold(1, over=123_456_789), lp.hold(0.5, over=1), lp.hold(1)).over(10**9)
    result = lp.convert(s, "transformers")
    assert (result.exact, result.first_step) == (False, 123_456_789)
    assert lp.convert(s, "optax").exact
    assert "every boundary" in result.checked


def test_a_missing_length_names_its_flag(capsys):
    assert main(["convert", "cosine(1)", "--to", "torch"]) == 2
    assert "--steps" in capsys.readouterr().err


@pytest.mark.parametrize("to", ["fairseq", "megatron", "mindformers", "deepspeed"])
def test_emitted_flags_and_sections_read_back(to, tmp_path):
    s = lp.cosine(3e-4, warmup=20, total=200)
    result = lp.convert(s, to, approximate=True)
    program = {"fairseq": "fairseq-train data ", "megatron": "python pretrain_gpt.py "}.get(to, "")
    (tmp_path / "emitted").write_text(program + result.code)
    want = lp.dialect(f"{to}.{result.name}", **result.params).values(200)
    np.testing.assert_allclose(lp.load(tmp_path / "emitted").over(200).values(), want)


def test_text_from_a_config_stays_text():
    hostile = "'); raise SystemExit('\n$(exit 1)"
    options = {"boundaries": [3], "values": [1, 0.5], "name": hostile}
    s = lp.dialect("keras.PiecewiseConstantDecay", **options).over(9)
    assert_runs(result := lp.convert(s, "keras"), "keras", s)
    assert result.params["name"] == hostile


@pytest.mark.parametrize(
    "text",
    [
        "timm.CosineLRScheduler(lr=1, t_initial=9)",
        "torch.StepLR(lr=1, step_size=3, interval=epoch)",
    ],
)
def test_a_scheduler_that_counts_epochs_converts_to_its_own_library(text):
    s = lp.parse(text).over(lp.Run("9 epochs", steps_per_epoch=50))
    result = lp.convert(s, text.partition(".")[0])
    assert (result.exact, "interval" in result.code) == (True, False)
    assert "once an epoch" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "own"),
    [
        ("transformers.cosine(lr=3e-4, num_warmup_steps=20)", "cosine(3e-4, warmup=20, total=200)"),
        ("torch.StepLR(lr=0.1, step_size=30)", "step(0.1, every=30, total=200)"),
        ("torch.StepLR(lr=0.1, step_size=80)", "step(0.1, every=80, total=200)"),
        (
            "torch.MultiStepLR(lr=0.1, milestones=[80, 160])",
            "multistep(0.1, at=[80, 160], total=200)",
        ),
        (
            "fairseq.step(lr=1, lr_deacy_period=20, warmup_updates=10, min_lr=0.02)",
            "step(1, warmup=10, start=0.02, every=20, factor=0.5, floor=0.02, total=200)",
        ),
        (
            "mindformers.AnnealingLR(learning_rate=1, warmup_steps=160, num_iters=40, "
            "total_steps=200)",
            "chain(ramp(0, 0.05, over=8), hold(0.05, over=92), ramp(0.625, 1, over=60), "
            "ramp(1, 0.1, over=40, shape=cosine))",
        ),
        ("torch.ExponentialLR(lr=0.1, gamma=0.99)", "exponential(0.1, factor=0.99, total=200)"),
        (
            "torch.CosineAnnealingWarmRestarts(lr=0.1, T_0=20, T_mult=2)",
            "restarts(0.1, period=20, grow=2, total=200)",
        ),
        (
            "torch.CyclicLR(base_lr=0.01, max_lr=0.1, step_size_up=20, mode=triangular2)",
            "cyclic(0.1, period=40, floor=0.01, rise=20, shrink=0.5, total=200)",
        ),
        (
            "timm.CosineLRScheduler(lr=0.1, t_initial=200, warmup_t=20, t_in_epochs=False)",
            "constant(0.1, warmup=20).switch(at=19, to=cosine(0.1, total=200))",
        ),
        (
            "chain(ramp(0, 1, over=10), hold(), ramp(to=0, over=20%))",
            "wsd(1, warmup=10, decay=40, total=200)",
        ),
        ("chain(linear(floor=10%, total=200))", "linear(floor=10%, total=200)"),
    ],
)
def test_to_lrplan_gives_the_simplest_recipe(text, own):
    found = lp.convert(lp.parse(text).over(200), "lrplan")
    assert (found.exact, found.code) == (True, f"{own}\n")
    assert found.params is None or getattr(lp, found.name)(**found.params) == lp.parse(own)


@pytest.mark.parametrize("style", ["cosine", "linear", "constant"])
@pytest.mark.parametrize("warmup", [0, 7, 100, 130, 3000])
def test_to_lrplan_is_exact_wherever_the_cap_of_annealing_lr_ends(warmup, style):
    options = {"warmup_steps": warmup, "num_iters": 1000, "total_steps": 4000, "decay_style": style}
    s = lp.dialect("mindformers.AnnealingLR", learning_rate=1e-4, **options)
    code = lp.convert(s, "lrplan").code
    assert "mindformers" not in code
    np.testing.assert_allclose(lp.parse(code).values(4000), s.values(), rtol=0, atol=1e-13)


def test_to_lrplan_says_how_far_the_nearest_recipe_is(capsys):
    flags = [
        "convert",
        "timm.TanhLRScheduler(lr=0.1, t_initial=200, t_in_epochs=False)",
        "--to=lrplan",
    ]
    assert main(flags) == 1
    assert "of the peak" in capsys.readouterr().err
    assert main([*flags, "--approximate", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert lp.diff(flags[1], found["code"]).max_error == pytest.approx(found["max_error"])


def test_to_lrplan_takes_a_log(capsys):
    assert main(["convert", "examples/logs/cosine.csv", "--to", "lrplan"]) == 0
    assert capsys.readouterr().out == "cosine(0.01, warmup=100, floor=1e-3, total=1500)\n"


def test_yaml_is_refused_where_the_trainers_own_length_would_bend_the_curve():
    early = lp.polynomial(1e-3, total=100, floor=1e-5)
    assert lp.convert(early, "transformers", yaml=True).exact
    assert not lp.convert(lp.chain(early, lp.hold(over=100)), "transformers", yaml=True).exact
    with pytest.raises(lp.ScheduleError, match="for the target transformers"):
        lp.convert(early, "optax", yaml=True)


@pytest.mark.parametrize("to", ["lrplan", "python", "transformers", "optax"])
def test_a_plateau_without_its_cuts_is_not_exact(to):
    s = lp.dialect("torch.ReduceLROnPlateau", lr=1e-3)
    result = lp.convert(s, to)
    assert (result.exact, result.code) == (False, None)
    nearest = lp.convert(s, to, approximate=True)
    assert not nearest.exact
    assert nearest.code
    assert lp.convert(s, "torch").exact


def test_the_way_out_for_optax_works_under_jit():
    import jax

    plan = lp.wsd(3e-4, warmup=10, shape="1-sqrt", total=100)
    table, lookup = re.search(
        r"(rates = .*)\. Then give optax (.*)\.", lp.convert(plan, "optax").notes[-1]
    ).groups()
    names = {"jnp": jax.numpy, "steps": 100}
    exec(f"{lp.convert(plan, 'python').code}\n{table}\nrate = {lookup}", names)  # noqa: S102
    assert jax.jit(names["rate"])(85) == pytest.approx(3e-4 * (1 - 0.25**0.5), rel=1e-6)
