import re

import pytest


def final_rate(output):
    return float(re.search(r"final rate: (\S+)", output)[1])


@pytest.mark.parametrize("name", ["hf", "lightning", "accelerate", "optax", "deepspeed"])
def test_each_example_ends_with_its_schedule(name, launch):
    processes = 1 if name == "deepspeed" else None
    assert final_rate(launch(f"examples/trainers/with_{name}.py", processes=processes)) == 0


def test_the_ddp_example_resumes_on_fewer_processes(launch):
    halfway = final_rate(launch("examples/trainers/with_ddp.py", 22, processes=2))
    assert halfway == pytest.approx(0.05)
    assert final_rate(launch("examples/trainers/with_ddp.py", processes=1)) == 0
