"""`trace --preview --at` takes units."""

from pytest import approx

JOB = """
import torch
weight = torch.nn.Parameter(torch.ones(1))
optimizer = torch.optim.SGD([weight], lr=1.0)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / 40)
for _ in range(40):
    weight.sum().backward()
    optimizer.step()
    scheduler.step()
"""


def test_the_flags_supply_the_facts_that_a_position_needs(tmp_path, trace):
    (tmp_path / "job.py").write_text(JOB)
    found = trace("job.py", "--preview", "--steps-per-epoch", 10, "--at", "3 epochs,50%,9 tokens")
    assert found["at"] == approx({"3 epochs": 0.25, "50%": 0.5, "9 tokens": None})
