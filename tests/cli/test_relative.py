"""Schedules without a peak, in each command."""

import json
from pathlib import Path

import numpy as np
import pytest
from torch_helpers import applied, sgd

import lrplan as lp
from lrplan.cli import main

LOG = str(Path(__file__).parents[2] / "examples/logs/wsd.csv")


def test_show_says_what_the_values_are(show):
    shown = show("linear(warmup=10%)", "--steps", "100", "--at", "55")
    assert (shown["relative"], shown["peak"], shown["at"]) == (True, 1, {"55": 0.5})
    assert "multiplies the optimizer's own rates" in shown["notes"][0]
    assert show("linear(1)")["relative"] is False


def test_a_config_gives_it_the_rate_that_its_trainer_would(show, tmp_path):
    (path := tmp_path / "job.yaml").write_text(
        "optimization: {lr: [0.5], max_update: 4}\n"
        "lr_scheduler: {_name: lrplan, schedule: linear()}"
    )
    assert show(path, "--at", "1")["at"] == {"1": 0.375}


def test_check():
    assert lp.check("cosine(warmup=2%, floor=10%)") == []
    assert [found.id for found in lp.check("cosine(floor=100%)")] == ["flat-decay"]


def test_diff_compares_shapes():
    assert lp.diff("cosine(floor=10%, total=9)", "cosine(3e-4, floor=3e-5)").same
    assert lp.diff("linear(3e-4, total=9)", "constant()").first_step == 1


@pytest.mark.parametrize(("plan", "first"), [("total=1500", None), ("total=1500, decay=600", 925)])
def test_against_a_log_it_takes_the_logs_peak(plan, first, capsys):
    assert main(["diff", f"wsd(warmup=100, {plan})", LOG, "--json"]) == (first is not None)
    found = json.loads(capsys.readouterr().out)
    assert found["a"].startswith("wsd(0.01,")
    assert found["first_step"] == (first and pytest.approx(first, abs=25))


@pytest.mark.parametrize(
    ("text", "target", "rates"),
    [
        ("cosine(warmup=5, floor=10%)", "transformers", (2e-4, 3.2e-3)),
        ("polynomial(warmup=5, floor=10%)", "transformers", (2e-4, 2e-4)),
        ("multistep(at=[5, 9], warmup=2, start=10%)", "torch", (2e-4, 3.2e-3)),
        ("cosine(floor=10%)", "torch", (2e-4, 2e-4)),
        ("one_cycle(rise=5, floor=1%)", "torch", (2e-4, 2e-4)),
    ],
)
def test_converted_code_multiplies_the_optimizers_rates(text, target, rates):
    s, scope = lp.parse(text).over(20), {"optimizer": sgd(*rates)}
    exec(code := lp.convert(s, target).code, scope)  # noqa: S102
    moves = applied(scope["optimizer"], scope["scheduler"], 20)
    np.testing.assert_allclose(moves, np.outer(s.values(), rates), atol=1e-12)
    if rates[0] == rates[1]:  # It cannot serve groups at different rates, and must not seem to.
        with pytest.raises(ValueError, match="too many values"):
            exec(code, {"optimizer": sgd(1.0, 2.0)})  # noqa: S102


def test_a_target_without_an_optimizer_is_refused():
    with pytest.raises(lp.ScheduleError, match="replace"):
        lp.convert("cosine(total=9)", "optax")
