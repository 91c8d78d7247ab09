"""A package's `__init__.py` offers names, and loads the slow ones only when they are used."""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lrplan
import lrplan.forecast


def loaded_by(code, **options):
    script = f"{code}\nimport sys; print('\\n', *sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True, **options)
    return set(output.splitlines()[-1].split())


def test_the_forecast_lists_the_peak_and_loads_it_on_first_use():
    listed = "import lrplan.forecast as f; assert 'best_peak' in dir(f)"
    assert "lrplan.peak" not in loaded_by(listed)
    assert "lrplan.peak" in loaded_by("from lrplan.forecast import *; best_peak")


def test_a_name_that_is_not_offered_is_an_attribute_error():
    with pytest.raises(AttributeError, match=r"'lrplan\.forecast' has no attribute 'worst_peak'"):
        _ = lrplan.forecast.worst_peak


def test_doors_open_in_an_archive_without_source(tmp_path):
    package = shutil.copytree(
        Path(lrplan.__file__).parent,
        tmp_path / "bundle" / "lrplan",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    compileall.compile_dir(package, legacy=True, quiet=1)
    for source in list(package.rglob("*.py")):
        source.unlink()
    archive = shutil.make_archive(tmp_path / "bundle", "zip", package.parent)
    code = "import lrplan as lp; assert '.zip' in lp.__file__; lp.forecast.best_peak, lp.check"
    assert "lrplan.peak" in loaded_by(code, env=os.environ | {"PYTHONPATH": archive})
