import json
from pathlib import Path

import pytest
from traced import ForkedJob, drawn, moves

from lrplan.cli import main
from lrplan.tracing import _job, _supervisor


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trace(monkeypatch, capsys):
    """Run `lrplan trace --json FLAGS -- SCRIPT`. Return its output, or else its error."""
    monkeypatch.setattr(_job, "start", ForkedJob)
    # A forked job has loaded torch before it can have the probe.
    monkeypatch.setattr(_supervisor, "lacks_the_probe", lambda *_: False)

    def run(script, *flags, status=0):
        command = [script] if isinstance(script, str) else script
        found = main(["trace", "--json", *map(str, flags), "--", *map(str, command)])
        out, run.err = capsys.readouterr()
        allowed = status if isinstance(status, tuple) else (status,)
        assert found in allowed, (out, run.err, [p.read_text() for p in Path().glob("job.out")])
        return json.loads(out) if out else run.err

    return run


@pytest.fixture
def exact(trace):
    """Preview a job, and hold that against the rates by which it then really moves its weight."""

    def check(script, *flags, status=0, tolerance=1e-9):
        found = trace(script, "--preview", *flags, status=status)
        trace(script)
        assert found["whole"]
        assert drawn(found) == pytest.approx(moves(), abs=tolerance)
        return found

    return check
