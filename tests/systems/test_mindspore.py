import mindspore as ms
import numpy as np
import pytest
from cases import PLAN, assert_planned, assert_rates, each, recorded
from mindspore_helpers import broken_run

import lrplan as lp
from lrplan.adapters.mindspore import schedule
from lrplan.compat.mindformers import AnnealingLR


@pytest.fixture(params=[ms.GRAPH_MODE, ms.PYNATIVE_MODE], ids=["graph", "pynative"], autouse=True)
def _mode(request):
    ms.set_context(mode=request.param)


@each([case for case in recorded("mindformers") if case["name"] == "AnnealingLR"])
def test_recorded(case):
    rate = AnnealingLR(**case["params"])
    assert_rates([float(rate(ms.Tensor([step], ms.int32))) for step in case["steps"]], case)


def test_the_drop_in_has_the_original_attributes_and_takes_any_step():
    rate = AnnealingLR(
        0.5, 10, 40, 99, "LINEAR", last_iter=3, decay_ratio=0.25, auto_warmup_steps=0
    )
    assert (rate.start_lr, rate.total_steps, rate.init_step) == (0.5, 99, 3)
    assert (rate.warmup_iter, rate.end_iter, rate.num_iters) == (10, 40, 4)
    assert (rate.decay_style, rate.decay_ratio) == ("linear", 4)
    for step in (30, 30.0, ms.Tensor(30), ms.Tensor(30, ms.float32)):
        assert float(rate(step)) == 0.25
    with pytest.raises(ZeroDivisionError):
        AnnealingLR(0.5, 10, 40, 99, decay_ratio=0)


def test_a_model_trains_on_the_plan_across_a_resume(tmp_path):
    assert_planned(broken_run(lambda: schedule(PLAN.over(20)), tmp_path))


@pytest.mark.parametrize("style", ["linear", "cosine", "exponential", "constant", None])
def test_a_model_trains_on_the_drop_in_across_a_resume(style, tmp_path):
    params = {"learning_rate": 0.1, "warmup_steps": 4, "num_iters": 14, "total_steps": 10}
    params |= {"decay_style": style, "auto_warmup_steps": 2}
    want = lp.dialect("mindformers.AnnealingLR", **params).values(20)
    np.testing.assert_allclose(broken_run(lambda: AnnealingLR(**params), tmp_path), want, atol=1e-7)


def test_a_curve_that_turns_flat_needs_no_length_and_runs_past_its_total():
    for s in (lp.multistep(1, at=[30]), lp.multistep(1, at=[30], total=10)):
        rates = schedule(s)(ms.Tensor([29, 30, 2**31 - 1], ms.int32)).asnumpy()
        np.testing.assert_allclose(rates, [1, 0.1, 0.1])


def test_an_endless_or_huge_schedule_is_refused():
    with pytest.raises(lp.ScheduleError, match="has no end"):
        schedule("inverse_sqrt(1)")
    with pytest.raises(lp.ScheduleError, match="limited to"):
        schedule("cosine(1, total=1e9)")
    assert float(schedule("inverse_sqrt(1).over(3)")(ms.Tensor([3], ms.int32))) == 0.5


@pytest.mark.parametrize(
    ("text", "message"),
    [("linear(total=4)", "replace"), ("fairseq.reduce_lr_on_plateau(lr=1)", "would never cut")],
)
def test_what_needs_a_rate_or_a_metric_is_refused(text, message):
    with pytest.raises(lp.ScheduleError, match=message):
        schedule(text)
