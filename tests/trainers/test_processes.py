"""Real processes on loopback."""

import json

import pytest
from jobs import IN_TOKENS
from pytest import approx

import lrplan as lp


@pytest.fixture
def job(launch, tmp_path):
    def run(name, stop, processes):
        launch("tests/jobs.py", name, tmp_path, stop, processes=processes)
        first, *others = (
            json.loads((tmp_path / f"moves-{rank}.json").read_text()) for rank in range(processes)
        )
        assert all(moves == first for moves in others)
        return first

    return run


@pytest.mark.parametrize("name", ["ddp", "accelerate", "hf", "lightning", "deepspeed"])
def test_two_processes_follow_the_plan_and_one_resumes_it_at_the_same_token(name, job):
    by_sample = IN_TOKENS.over(lp.Run(batch_size=1))
    assert job(name, 10, processes=2) == approx(by_sample(range(0, 80, 8)), abs=1e-6)
    assert job(name, 30, processes=1) == approx(by_sample(range(80, 160, 4)), abs=1e-6)


def test_a_plain_prepare_on_four_processes_counts_updates(job):
    assert job("plain_prepare", 26, processes=4) == approx(
        [1 - n / 100 for n in range(26)], abs=2e-6
    )


def test_every_rank_makes_the_same_plateau_cuts(job):
    assert job("plateau", 5, processes=2) == [1, 1, 1, 0.5, 0.5]
