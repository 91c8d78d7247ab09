"""What holds for every command."""

import io
import json
import re
import shlex
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

from lrplan.cli import main
from lrplan.forecast import fit

EXAMPLES = Path(__file__).parent.parent.parent / "examples"
CONFIG = "examples/fairseq.yaml"
NOTED = {
    "show": [CONFIG],
    "check": ["run"],
    "diff": [CONFIG, "constant(5e-5)", "--steps", "9k"],
    "convert": [CONFIG, "--to", "python", "--steps", "9k"],
    "identify": ["run"],
    "peak": ["examples/sweep", "--steps", "3k"],
    "forecast": ["linear(0.01, warmup=100)", "--steps", "30k", "--law", "saved.json"],
    "design": ["--steps", "30k", "--law", "saved.json"],
}
"""Arguments for which each command has something to note."""
COMMANDS = [*list(NOTED)[:2], "trace", "steer", *list(NOTED)[2:]]
"""Those two need a job, and have tests of their own."""
PLOTTING = [name for name in NOTED if name not in ("check", "convert")]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(EXAMPLES, folder / "examples")
    (folder / "run").mkdir()
    shutil.copy(EXAMPLES / "logs/wsd.csv", folder / "run/metrics.csv")
    (folder / "saved.json").write_text(fit(sorted(EXAMPLES.glob("logs/*.csv")), "mpl").to_json())
    return folder


@pytest.fixture(autouse=True)
def _in_the_clone(clone, monkeypatch):
    monkeypatch.chdir(clone)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


def run(*args, encoding="utf-8"):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in "12")
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(args)
        except SystemExit as stop:
            status = stop.code
    return status, *(stream.buffer.getvalue().decode(encoding) for stream in (out, err))


def report(name, **options):
    status, out, err = run(name, *NOTED[name], **options)
    assert status in (0, 1)
    return err if name == "convert" else out  # Its output is code.


def refusal(*args):
    status, out, err = run(*args)
    assert (status, out) == (2, "")
    assert re.fullmatch(r"lrplan: .*[.?]\n", err)
    return err


def test_without_arguments_it_lists_the_commands():
    status, out, err = run()
    assert (status, out, err) == (2, "", run("--help")[1])
    assert re.findall(r"^    (\w+)  ", err, re.M) == COMMANDS


@pytest.mark.parametrize("name", ["", *NOTED])
def test_each_example_in_the_help_works(name):
    text = run(*name.split(), "--help")[1]
    assert max(map(len, text.splitlines())) <= 80
    lines = text.partition("examples, from a clone of lrplan:\n")[2].replace("\\\n", "")
    assert lines
    for line in lines.splitlines():
        program, *words = shlex.split(line.partition(" > ")[0])
        args = [str(w) for word in words for w in (Path().glob(word) if "*" in word else [word])]
        status, out, _ = run(*args)
        assert (program, args[0]) == ("lrplan", name or args[0])
        assert status in ((0, 1) if args[0] in ("check", "diff") else (0,))
        assert out


def test_a_flag_has_one_heading_one_place_and_one_meaning(monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    meanings, orders = {}, []
    for name in COMMANDS:
        orders.append([])
        for block in run(name, "--help")[1].split("\n\n"):
            for flag, meaning in re.findall(r"^  (--\S+)(.*)", block, re.M):
                entry = block.splitlines()[0], meaning.split()
                # `trace` waits for a loop, and `steer` for an answer.
                key = (name, flag) if flag == "--wait" else flag
                assert meanings.setdefault(key, entry) == entry
                orders[-1].append(flag)
        assert {"--json", "--loss-column"} <= {*orders[-1]}
        assert ("--plot" in orders[-1]) == (name not in ("check", "convert"))
    for a in orders:
        for b in orders:
            assert [flag for flag in a if flag in b] == [flag for flag in b if flag in a]


@pytest.mark.parametrize("name", NOTED)
def test_notes_look_the_same_and_are_in_the_json(name):
    first = json.loads(run(name, *NOTED[name], "--json")[1])["notes"][0]
    listed = report(name).partition("\n\nNotes\n- ")[2]
    assert " ".join(listed.split()).startswith(first.removeprefix("run: "))


@pytest.mark.parametrize("name", NOTED)
def test_colour_only_where_it_is_wanted(name, monkeypatch):
    assert "\x1b" not in report(name)
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[1mNotes" in report(name)
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in report(name)


@pytest.mark.parametrize("name", NOTED)
def test_a_narrow_ascii_terminal(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    text = report(name, encoding="ascii")
    assert "\\u" not in text
    assert (" +" in text) == (name in PLOTTING)
    # A schedule stays on one line, so that it can be copied.
    assert all(len(line) <= 40 or "(" in line for line in text.splitlines())


@pytest.mark.parametrize("name", PLOTTING)
def test_pictures(name, tmp_path, monkeypatch):
    run(name, *NOTED[name], "--plot", str(tmp_path / "a.svg"))
    assert "#1f5fa8" in (tmp_path / "a.svg").read_text()
    assert ".png, .svg or .pdf" in refusal(name, *NOTED[name], "--plot", "a.gif")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "lrplan[plot]" in refusal(name, *NOTED[name], "--plot", "a.png")


@pytest.mark.parametrize("name", NOTED)
def test_bad_input_is_one_line_and_status_2(name):
    def reading(path):
        if name == "design":
            return name, "--steps", "3k", "--runs", path
        return name, path, *NOTED[name][1:]

    assert f"Did you mean --json? See lrplan {name} --help." in refusal(*reading("run"), "--jsn")
    assert refusal(name)
    assert "absent.csv: Cannot read it" in refusal(*reading("absent.csv"))
    assert "saved.json: This is a saved law" in refusal(*reading("saved.json"))
    if name != "identify":
        assert refusal(*reading("run"), "--steps=x").startswith("lrplan: --steps 'x' ")


@pytest.mark.parametrize(
    ("args", "start"),
    [
        (["shwo"], "The command 'shwo' is not known. Did you mean 'show'?"),
        (["convert", CONFIG, "--to=optx"], "--to 'optx' is not known. Did you mean 'optax'?"),
        (["show", "cosine(1,", "warmup=5)"], "'cosine(1,' is only a part of a schedule. Put the"),
        (["identify", "cosine(1,", "warmup=5)"], "'warmup=5)' is one argument too many."),
        (["check", CONFIG, "--ignore=x"], "--ignore 'x' "),
        (["diff", CONFIG, CONFIG, "--tolerance=x"], "--tolerance 'x' "),
        (["identify", CONFIG], f"{CONFIG}: This is a schedule, not a training log."),
        (["design", "--steps=3k", "--runs", CONFIG], f"{CONFIG}: This is a schedule, not a"),
        (["design", "--steps=3k", "--runs", "a(b=1)"], "a(b=1): "),
    ],
)
def test_an_error_names_what_was_typed(args, start):
    assert refusal(*args).startswith(f"lrplan: {start}")
