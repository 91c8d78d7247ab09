import json
import os
from pathlib import Path

import pytest

from lrplan.cli import main

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def corpus():
    """The folder of real configs, which belong to others and are read in place."""
    folder = ROOT.parent / "shared" / "corpus"
    if not folder.is_dir():
        why = f"the corpus of real configs is not at {folder}"
        pytest.fail(why) if os.environ.get("CI") else pytest.skip(why)
    return folder


@pytest.fixture
def show(capsys):
    """Run `lrplan show --json`, and give its output."""

    def run(*args):
        assert main(["show", "--json", *map(str, args)]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refused(capsys):
    """Run `lrplan show` on bad input, and give its one-line message."""

    def run(*args):
        assert main(["show", *map(str, args)]) == 2
        out, err = capsys.readouterr()
        assert not out
        assert len(err.splitlines()) == 1
        return err

    return run
