import json
import time

import pytest

from lrplan.cli import main
from lrplan.steering import _steering


@pytest.fixture
def steer(tmp_path, monkeypatch, capsys):
    """Run `lrplan steer --json` on the folder. `meanwhile` is what the job does while it waits."""
    monkeypatch.setattr(_steering, "_PERIOD", 0)

    def run(*flags, meanwhile=None, status=0):
        with monkeypatch.context() as patch:
            patch.setattr(time, "sleep", lambda _: meanwhile())
            wait = "--wait", "5" if meanwhile else "0"
            capsys.readouterr()
            found = main(["steer", str(tmp_path), "--json", *wait, *map(str, flags)])
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else json.loads(out)

    return run
