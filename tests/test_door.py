"""A package's `__init__.py` offers names, and loads the slow ones only when they are used."""

import ast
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


DOORS = ["core", "configs", "logs", "libraries", "analysis", "forecast", "peak", "render"]
DOORS += ["scheduler", "steering", "tracing"]


@pytest.mark.parametrize("door", DOORS)
def test_a_door_opens_first_and_each_of_its_names_loads(door):
    """The names are read from the source here, and from the compiled code by the door."""
    source = Path(lrplan.__file__).with_name(door) / "__init__.py"
    nodes = ast.walk(ast.parse(source.read_text("utf-8")))
    names = [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
    assert len(names) == len(set(names))
    assert f"lrplan.{door}" in loaded_by(f"from lrplan.{door} import {', '.join(names)}")


@pytest.mark.parametrize("door", ["libraries", "analysis", "tracing", "render"])
def test_a_lazy_door_loads_none_of_its_package(door):
    loaded = loaded_by(f"import lrplan.{door}")
    ours = {name for name in loaded if name.startswith("lrplan.")}
    assert ours == {"lrplan._door", f"lrplan.{door}"}


def test_show_loads_neither_scipy_matplotlib_nor_the_forecast():
    loaded = loaded_by("from lrplan.cli import main; main(['show', 'cosine(1, total=100)'])")
    assert "lrplan.render._reports" in loaded
    assert not loaded & {"scipy", "matplotlib", "lrplan.forecast", "lrplan.peak"}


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
