import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from pytest import approx

import lrplan as lp
from lrplan.cli import main

WSD = "wsd(1e-3, warmup=10%, floor=10%)"


def run(*args, **env):
    clean = {k: v for k, v in os.environ.items() if "COLOR" not in k} | {
        "TERM": "xterm",
        "PYTHONUTF8": "1",
    }
    command = [sys.executable, "-m", "lrplan", "show", *args]
    return subprocess.run(command, env=clean | env, capture_output=True, check=True).stdout.decode()


def test_json(show):
    shown = show(WSD, "--steps", "1k", "--at", "0,50", "--at", "900")
    assert lp.parse(shown["schedule"]) == lp.parse(WSD).over(1000)
    figures = {
        "total": 1000,
        "peak": 1e-3,
        "highest": 1e-3,
        "warmup": 100,
        "final": 1.045e-4,
        "floor": 1e-4,
    }
    assert {key: shown[key] for key in figures} == approx(figures)
    assert shown["at"] == approx({"0": 0, "50": 5e-4, "900": 5.5e-4})
    assert shown["phases"][1] == {
        "name": "stable",
        "start": 100,
        "end": 800,
        "first": 1e-3,
        "last": 1e-3,
        "from": 100,
        "to": 800,
    }
    assert (shown["notes"], shown["needs"]) == ([], [])


@pytest.mark.parametrize(
    ("text", "axis", "needs", "warmup", "end"),
    [
        (WSD, "percent", ["total_steps"], None, 10),
        ("cosine(1, warmup=5 epochs).over(90 epochs)", "epochs", ["steps_per_epoch"], None, 5),
        (
            "cosine(1, warmup=3B tokens).over(300B tokens)",
            "percent",
            ["batch_size", "seq_len"],
            None,
            1,
        ),
        ("inverse_sqrt(1, warmup=400)", "steps", ["total_steps"], 400, 400),
    ],
)
def test_without_a_step_count_it_shows_what_it_can(show, text, axis, needs, warmup, end):
    shown = show(text, "--at", 0)
    assert (shown["axis"], shown["needs"], shown["warmup"]) == (axis, needs, warmup)
    assert (shown["total"], shown["final"], shown["at"], shown["notes"]) == (
        None,
        None,
        {"0": 0},
        [],
    )
    assert shown["phases"][0]["to"] == approx(end)


def test_made_up_proportions_are_declared_and_give_no_figures(show):
    shown = show("cosine(1, warmup=50k)", "--at", "100,60000")
    assert (shown["warmup"], shown["at"]) == (50_000, {"100": 0.002, "60000": None})
    assert "not to scale" in shown["notes"][0]


def test_the_highest_value_of_a_long_run_is_found(show):
    shown = show("linear(1) * ramp(0, 1)", "--steps", "1B")
    assert (shown["peak"], shown["highest"]) == (1, approx(0.25, rel=1e-12))


def test_colour_only_where_it_is_wanted():
    assert "\x1b[" in run(WSD, FORCE_COLOR="1")
    assert "\x1b" not in run(WSD, FORCE_COLOR="1", NO_COLOR="1")
    assert "\x1b" not in run(WSD)


@pytest.mark.parametrize("columns", [24, 50, 80])
def test_narrow_ascii_terminals(columns):
    text = run("examples/fairseq.yaml", "--at", "0", COLUMNS=str(columns), PYTHONIOENCODING="ascii")
    assert text.isascii()
    assert "\\u" not in text
    assert max(map(len, text.splitlines())) == columns
    assert all(word in text for word in ("warm-up", "16,000", "Notes", "Keys read"))


def test_the_plot_has_the_curves_shape(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    main(["show", "linear(1, total=1000)"])
    rows = [
        line.replace("┤", "│").partition("│")[2] for line in capsys.readouterr().out.splitlines()
    ]
    starts = [len(row) - len(row.lstrip()) for row in rows if row]
    assert starts == approx([5 * i for i in range(11)], abs=2)


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [sys.executable, "-m", "lrplan", "show", WSD], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_files_text_stays_text(tmp_path, capsys):
    path = tmp_path / "[red]\x1b[2J.yaml"
    path.write_text(
        'lr_schedule: {type: cosine, learning_rate: 1, total_steps: 9, "[b]\\e[0m": "\\e[1m"}'
    )
    assert main(["show", str(path)]) == 0
    out = capsys.readouterr().out
    assert "\x1b" not in out
    assert "lr_schedule.[b]\\x1b[0m" in out


def test_pictures(tmp_path, show):
    for name in ("a.png", "a.SVG", "a.pdf"):
        show(WSD, "--plot", tmp_path / name)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert ElementTree.parse(tmp_path / "a.SVG").getroot().tag.endswith("svg")
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["cosine(1, warmup=0.1)"], '"10%"'),
        (["hold()"], "first value"),
        (["missing.yaml"], "missing.yaml: Cannot read"),
        ([WSD, "--steps", "0"], "--steps '0'"),
        ([WSD, "--batch-size", "big"], "--batch-size 'big'"),
        ([WSD, "--at", "1,x"], "--at 'x'"),
        ([WSD, "--set", "lr"], "KEY=VALUE"),
        ([WSD, "--plot", "a.gif"], ".png"),
        ([WSD, "--plot", "no/such/folder.png"], "Cannot write"),
    ],
)
def test_bad_input(refused, args, message):
    assert message in refused(*args)


def test_several_sources_share_one_picture_and_one_table(show, capsys):
    sources = "cosine(total=100)", "constant(0.5)", "linear(0.2, total=50)"
    found = show(*sources, "--at", 25)["schedules"]
    assert [(each["total"], each["peak"]) for each in found] == [(100, 0.5), (100, 0.5), (50, 0.2)]
    assert found[2] == show(sources[2], "--at", 25)
    assert main(["show", *sources, "--at", "25"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["C:", "linear(0.2,", "total=50)"] in lines
    assert ["C", "50", "0", "0.2", "0.102", "4e-3", "0.1"] in lines


def test_sources_without_a_common_axis_are_refused(refused):
    assert "--steps-per-epoch" in refused("cosine(1, total=9 epochs)", "linear(1, total=50)")
    assert "limit of 10" in refused(*["cosine(1, total=9)"] * 11)


# 200 steps of 10 tokens, then 200 steps of 40.
IN_TOKENS = (
    "wsd(1, warmup=1k tokens)"
    ".over(Run(10k tokens, batch_size=[[0, 10 tokens], [2k tokens, 40 tokens]]))"
)


def test_json_in_a_plans_own_unit(show):
    shown = show(IN_TOKENS, "--at", "9000 tokens,5%,7")
    assert (shown["unit"], shown["total"], shown["total_amount"]) == ("tokens", 400, 10_000)
    spans = [(each["start"], each["start_amount"], each["end_amount"]) for each in shown["phases"]]
    assert spans == [(0, 0, 1000), (100, 1000, 8000), (350, 8000, 10_000)]
    assert shown["batch_sizes"] == [
        {"step": 0, "size": 10, "unit": "tokens"},
        {"step": 200, "size": 40, "unit": "tokens"},
    ]
    assert shown["at_steps"] == {"9k tokens": 375, "5%": 50, "7": 7}
    assert shown["at"] == approx({"9k tokens": 0.5, "5%": 0.5, "7": 0.07})


def test_the_report_in_a_plans_own_unit():
    text = run(IN_TOKENS, "--at", "9k tokens", COLUMNS="80", PYTHONIOENCODING="ascii")
    lines = text.splitlines()
    words = [" ".join(line.split()) for line in lines]
    assert "stable 100 350 1k to 8k 1 1" in words
    assert "9k tokens (step 375) 0.5" in words
    assert "batch size in tokens against step" in words
    assert "400 steps (10k tokens)" in text
    assert "starts at 10 tokens, and is 40 from step 200 (2k tokens) on." in text
    steps = lines[words.index("step") - 1]
    tokens = lines[words.index("tokens") - 1]
    assert steps.index("200") == tokens.index("2k")
    assert steps.index("300") == tokens.index("6k")


def test_a_narrow_terminal_keeps_the_plans_own_unit():
    text = run(IN_TOKENS, COLUMNS="60")
    assert "stable: 100 to 350 (tokens 1k to 8k), rate 1 to 1" in text
    assert max(map(len, text.splitlines())) <= 60


def test_a_position_that_needs_a_fact_names_its_flag(show, capsys):
    args = "linear(1, total=100)", "--at", "2 epochs"
    assert main(["show", *args]) == 0
    assert "pass --steps-per-epoch" in capsys.readouterr().out
    shown = show(*args)
    assert (shown["at"], shown["needs"]) == ({"2 epochs": None}, ["steps_per_epoch"])
    assert show(*args, "--steps-per-epoch", 10)["at"] == approx({"2 epochs": 0.8})


def test_each_source_finds_its_own_step_for_a_position(show):
    found = show("linear(1, total=100)", "linear(1, total=400)", "--at", "25%")["schedules"]
    assert [each["at_steps"] for each in found] == [{"25%": 25}, {"25%": 100}]
