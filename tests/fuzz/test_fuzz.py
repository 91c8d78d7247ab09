"""Any input gives a sound result or a ScheduleError, within the guard's time and memory.

These runs are seeded and short. `campaign.py` runs the same targets for as long as is wanted.
"""

import sys
from functools import partial

import pytest
import torch._dynamo  # noqa: F401 - optimizers import it, which takes more memory than an input may
from fuzz import inputs, seeds, targets
from fuzz.guard import Hang, capped
from generated import seeded
from hypothesis import given
from hypothesis import strategies as st

import lrplan as lp
from lrplan.sources import SourceOptions, formats, read_file

EXAMPLES = {"text": 1200, "config": 500, "cli": 60, "bomb": 120, "long-config": 20, "long-log": 20}


def fuzz(make, check, examples):
    accepted = set()

    @seeded(examples)
    @given(st.randoms(use_true_random=True).map(make))
    def run(case):
        with capped():
            accepted.add(check(case))

    run()
    assert True in accepted, "no input got past the first checks"


@pytest.mark.parametrize("name", targets.TARGETS)
def test_any_input_is_read_or_refused(name):
    fuzz(*targets.TARGETS[name], EXAMPLES.get(name, 200))


def test_a_spoilt_real_file_is_read_or_refused(corpus):
    fuzz(partial(inputs.real, paths=inputs.files_of(corpus)), targets.real, 100)


def test_the_seeds_are_sound_and_cover_every_config_format():
    found = set()
    for text in (
        *seeds.CONFIGS.values(),
        *seeds.SCRIPTS,
        seeds.PYTHON[0],
        seeds.ANCHORS,
        seeds.TOML,
    ):
        with targets.written("config", text.encode()) as path:
            found.add(read_file(path, SourceOptions()).format)
    assert found == set(formats()) - {"text", "saved"}
    for data in (*map(str.encode, seeds.LOGS), seeds.events()):
        with targets.written("log", data) as path:
            assert len(lp.read_log(path).steps) > 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the caps")
def test_the_guard_stops_a_hang_and_a_runaway_allocation():
    with pytest.raises(Hang), capped(seconds=0.05):
        any(False for _ in iter(int, 1))
    with pytest.raises(MemoryError), capped():
        bytes(2**31)
