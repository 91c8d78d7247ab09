"""A name that the manual shows stays. The API pages are made from the source, so these pin them."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import lrplan as lp
import lrplan.forecast

ROOT = Path(__file__).parents[2]

# The other adapters and the drop-ins need frameworks of their own, and `tests/systems` uses them.
SHOWN = {
    "lrplan": """
        Conversion Difference Finding Identification Log Phase Plateau Run Schedule ScheduleError
        chain check constant convert cosine cyclic dialect diff exponential from_json hold identify
        inverse_sqrt linear load multistep one_cycle parse piecewise polynomial ramp read_log
        restarts step table wsd
    """,
    "lrplan:Plateau": "scale observe value state_dict load_state_dict",
    "lrplan:Schedule": """
        total peak relative phases notes plateau run values over replace warmup staircase clip
        repeat extend cooldown switch __mul__ to_json plot step_at batch_size_at
    """,
    "lrplan.forecast": "Forecast Law PeakAdvice best_peak fit multi_power",
    "lrplan.forecast:Law": "predict design to_json from_json",
    "lrplan.adapters.torch": "RangeTest Scheduler capture range_test",
    "lrplan.adapters.torch:RangeTest": "plot sweep",
    "lrplan.adapters.torch:Scheduler": """
        schedule plateau extend cooldown switch get_last_lr state_dict load_state_dict
        step seek observe finished
    """,
    "lrplan.adapters.hf": "attach",
    "lrplan.adapters.lightning": "configure",
    "lrplan.adapters.accelerate": "prepare",
    "lrplan.adapters.jax": "schedule",
    "lrplan.adapters.keras": "OnPlateau get_schedule set_schedule schedule",
}


@pytest.mark.parametrize("place", SHOWN)
def test_the_names_on_the_api_pages_stay(place):
    owner = pkgutil.resolve_name(place)
    offered = owner.__all__ if inspect.ismodule(owner) else dir(owner)
    assert [name for name in SHOWN[place].split() if name not in offered] == []


@pytest.mark.parametrize("module", [lp, lrplan.forecast])
def test_every_exported_name_loads(module):
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__


def test_every_name_in_the_manuals_prose_exists():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    names = {name for page in pages for name in re.findall(r"\blp\.(\w+)", page.read_text("utf-8"))}
    assert "cosine" in names
    assert [name for name in names if not hasattr(lp, name)] == []
