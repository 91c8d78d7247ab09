"""What a release has offered stays on offer. `data/promises.txt` is the record."""

import pytest
import surface

import lrplan as lp
import lrplan.forecast


@pytest.fixture(scope="module")
def promises():
    return surface.promises()


def test_no_promise_is_broken(promises):
    breaks = surface.broken(surface.recorded(), promises)
    assert not breaks, "\n".join(["These would break released callers:", *breaks])


def test_every_promise_is_recorded(promises):
    new = sorted(promises - surface.recorded())
    assert not new, "\n".join(["To promise these for good, run: python tests/surface.py", *new])


@pytest.mark.parametrize("module", [lp, lrplan.forecast])
def test_the_names_that_the_source_declares_load(module):
    assert [getattr(module, name).__name__ for name in module.__all__] == module.__all__


OLD = {"f", "f takes a", "f requires a", "f takes b=1"}


@pytest.mark.parametrize(
    ("removed", "added", "breaks"),
    [
        ({"f takes b=1"}, set(), ["gone: f takes b=1"]),
        ({"f takes b=1"}, {"f takes b=2"}, ["gone: f takes b=1"]),
        (set(), {"f takes c", "f requires c"}, ["new: f requires c"]),
        (set(), {"f takes c=0"}, []),
        (set(), {"g", "g takes c", "g requires c"}, []),
        ({"f takes a", "f requires a"}, {"f takes a=0"}, []),
    ],
)
def test_recording_only_adds_and_refuses_a_break(removed, added, breaks, tmp_path):
    (path := tmp_path / "promises.txt").write_text("\n".join(OLD))
    new = OLD - removed | added
    assert surface.broken(OLD, new) == breaks
    if breaks:
        with pytest.raises(SystemExit, match=breaks[0]):
            surface.record(path, new)
    else:
        surface.record(path, new)
    assert set(path.read_text().splitlines()) == (OLD if breaks else OLD | added)
