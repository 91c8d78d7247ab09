import numpy as np
import pytest
import torch

import lrplan as lp


@pytest.mark.parametrize("seed", range(20))
def test_it_decides_as_torch_does(seed):
    random = np.random.default_rng(seed)
    shared = {
        "mode": ("min", "max")[seed % 2],
        "factor": 0.5,
        "patience": int(random.integers(3)),
        "threshold": float(random.choice([0, 0.05])),
        "cooldown": int(random.integers(3)),
    }
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    theirs = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, min_lr=0.003, **shared)
    s, ours = lp.constant(1.0), lp.Plateau(floor=0.003, **shared)
    for step, metric in enumerate(10 + random.normal(size=60).cumsum() / 5):
        theirs.step(metric)
        ours.observe(metric, s, step)
        assert ours.value(s, step) == optimizer.param_groups[0]["lr"]
    assert ours.scale < 1


def test_a_tensor_of_several_metrics_is_refused():
    with pytest.raises(lp.ScheduleError, match="metric"):
        lp.Plateau().observe(torch.zeros(2), lp.constant(1), 0)
