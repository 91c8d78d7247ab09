"""Python files and notebooks as configs: what is followed, what is unknown, and what never runs."""

import json

import pytest
from pytest import approx
from reading import read, write

import lrplan as lp
from lrplan.cli import main
from lrplan.configs import Script, Unknown

CALL = "from transformers import TrainingArguments\n{}\nTrainingArguments('out', max_steps=9, {})"


def variables(text):
    return Script(text, None, {}).variables


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a = 3; x = -a * 2 ** 3 // 5 % 7 + max(a, 4) / 8", 2.5),
        ("d = dict(a=dict(b=1)); d['a'].b += 2; x = d", {"a": {"b": 3}}),
        ("d = {'a': 1}; x = {**d, 'b': [n * 2 for n in range(3) if n]}", {"a": 1, "b": [2, 4]}),
        ("import copy; d = {'a': [1]}; e = copy.deepcopy(d); e['a'].append(2); x = d", {"a": [1]}),
        ("def f(a, b=2, *c, **d): return [a, b, c, d]\nx = f(1, k=5)", [1, 2, [], {"k": 5}]),
        ("x = 0\nfor n in (1, 2, 3):\n    if n == 3: break\n    x += n", 3),
        ("import os\nx = 1\nif os.sep: x = 1", 1),
        ("import os\nx = 1\nif os.sep:\n    x = 2\n    raise ValueError", 1),
        ("n = 4; x = f'cosine({n})'", "cosine(4)"),
        ("class A:\n    a = 1\nclass B(A):\n    b = 2\nx = B().a + B.b", 3),
    ],
)
def test_values_are_followed(text, value):
    assert variables(text)["x"] == value


@pytest.mark.parametrize(
    "text",
    [
        "import os\nx = 1\nif os.sep: x = 2",
        "x = 1\nfor n in range(9): x = x * 2",
        "x = 1\nwhile x < 5: x += 1",
        "import other\nx = other.value * 2",
        "import os\ndef f():\n    if os.sep: return 1\n    return 2\nx = f()",
        "import other\nd = {'a': 1}\nd.update(other.more())\nx = d['a']",
        "def f(n): return f(n)\nx = f(1)",
        "x = 9 ** 9 ** 9 ** 9",
        "x = 'a' * 10**12",
        "x = 1 / 0",
    ],
)
def test_what_cannot_be_decided_is_unknown(text):
    assert isinstance(variables(text)["x"], Unknown)


def test_nothing_is_run(tmp_path):
    mark = tmp_path / "mark"
    harm = f"open({str(mark)!r}, 'w'); import helper; helper.x; eval('1'); exec('1')"
    files = {"a.py": CALL.format(harm, "learning_rate=0.1"), "helper.py": harm}
    assert read(tmp_path, files).schedule.peak == 0.1
    assert not mark.exists()


def test_an_unknown_value_is_asked_for_only_if_the_curve_depends_on_it(tmp_path):
    start = "import os\nrate = float(os.environ['LR'])"
    assert read(tmp_path, {"a.py": CALL.format(start, "weight_decay=rate")}).schedule.peak == 5e-5
    files = {"a.py": CALL.format(start, "learning_rate=2 * rate")}
    with pytest.raises(lp.ScheduleError, match=r"a\.py:4: .*overrides=\{'rate'"):
        read(tmp_path, files)
    assert read(tmp_path, files, overrides={"rate": "1e-3"}).schedule.peak == 2e-3


def test_the_trainers_defaults_are_no_guess_at_what_other_code_sets(tmp_path):
    with pytest.raises(lp.ScheduleError, match="is not known"):
        read(tmp_path, {"a.py": CALL.format("import other", "**other.options()")})


def test_two_calls_are_told_apart_by_their_lines(tmp_path):
    files = {"a.py": "from trl import SFTConfig, GRPOConfig\nSFTConfig()\nGRPOConfig(max_steps=5)"}
    with pytest.raises(lp.ScheduleError, match="line-2, line-3"):
        read(tmp_path, files)
    assert [read(tmp_path, files, select=f"line-{n}").schedule.peak for n in (2, 3)] == [2e-5, 1e-6]


def test_a_notebook_has_the_lines_of_its_file(tmp_path):
    sources = [
        ("markdown", ["\u201clr\u201d, in quotes"]),
        ("code", ["%%capture\n", "!pip install \\\n", "  trl\n", "steps = 10 \\\n", "% 7"]),
        ("code", ["from trl import SFTConfig\n", "SFTConfig(max_steps=9,\n", "  warmup_steps=50)"]),
    ]
    cells = [
        {"cell_type": kind, "outputs": ["x" * 10**6], "source": lines} for kind, lines in sources
    ]
    text = json.dumps({"cells": cells}, indent=1, ensure_ascii=False)
    (finding,) = lp.check(write(tmp_path, {"a.ipynb": text}))
    assert finding.id == "warmup-too-long"
    assert "warmup_steps=50" in text.split("\n")[finding.line - 1]


def test_the_commands_of_a_docstring_serve_a_script_without_values(tmp_path):
    text = '"""It\'s run as:\n\npython a.py --learning_rate 0.5 \\\n  --max_steps 4 --do_train\n"""'
    assert read(tmp_path, {"a.py": text}).schedule.values() == approx([0.5, 0.375, 0.25, 0.125])


LOOP = """
    peak = 0.1
    last = 3
    exec(open("configurator.py").read())
    for step in range(last + 1):
        for group in optimizer.param_groups:
            group["lr"] = peak / (step + 1)
    """


@pytest.mark.parametrize(
    "first",
    [
        {"config/small.py": "peak = 12 / 100"},
        {"run.sh": "python train.py --peak=0.12"},
        {"run.sh": "python train.py config/small.py", "config/small.py": "peak = 0.12"},
    ],
)
def test_a_file_or_a_command_sets_a_scripts_variables(first, tmp_path):
    found = read(tmp_path, first | {"train.py": LOOP})
    assert found.schedule.values() == approx([0.12, 0.06, 0.04, 0.03])


def test_optax_in_a_script(tmp_path):
    text = """
        import optax
        rise, fall = optax.linear_schedule(0, 1, 2), optax.linear_schedule(1, 0, 4)
        tx = optax.adam(optax.join_schedules([rise, fall], [2]))
        """
    assert read(tmp_path, {"a.py": text}).schedule.values(5) == approx([0, 0.5, 1, 0.75, 0.5])


@pytest.mark.parametrize(
    "call",
    [
        "s = lp.linear(0.5, total=2 * 2)",
        "s = lp.linear(total=4).replace(peak=0.5)",
        "s = (lp.linear(1.0) * 0.5).over(4)",
        "s = lp.parse('linear(0.5, total=4)')",
        "Scheduler(opt, 'linear(0.5, total=4)', momentum=lp.constant(0.9))",
        "Scheduler(opt, lp.chain(lp.ramp(0.5, 0, over=4)), weight_decay=lp.constant(0.1))",
    ],
)
def test_lrplans_own_calls(call, tmp_path):
    text = f"import lrplan as lp\nfrom lrplan.adapters.torch import Scheduler\n{call}"
    assert read(tmp_path, {"a.py": text}).schedule.values() == approx([0.5, 0.375, 0.25, 0.125])


@pytest.mark.parametrize(
    ("line", "edit"),
    [
        ("scheduler.scale(0.5)", "scale"),
        ("scheduler.new_stage(lp.cosine(0.1, warmup=2, total=9))", "new_stage"),
        ("scheduler.switch(to=lp.constant(0.1))", "switch"),
        ("torch.amp.GradScaler().scale(loss).backward()", None),
    ],
)
def test_an_edit_of_a_running_scheduler_is_noted(line, edit, tmp_path):
    text = (
        "import torch\nimport lrplan as lp\nfrom lrplan.adapters.torch import Scheduler\n"
        f"scheduler = Scheduler(opt, lp.linear(0.5, total=4))\n{line}"
    )
    found = read(tmp_path, {"a.py": text})
    assert found.schedule.values() == approx([0.5, 0.375, 0.25, 0.125])
    assert list(found.notes) == [f"This is the plan before the script calls {edit}."] * bool(edit)


def test_edits_of_a_schedule_are_read(tmp_path):
    call = "lp.constant(1.0).new_stage(2, lp.linear(0.8, total=4)).scale(at=4, by=0.5)"
    found = read(tmp_path, {"a.py": f"import lrplan as lp\ns = {call}"})
    assert found.schedule.values() == approx([1, 1, 0.8, 0.6, 0.2, 0.1])


def test_a_script_without_a_schedule_is_refused_with_what_it_says_of_the_rate(tmp_path, capsys):
    path = write(tmp_path, {"a.py": "import mine\ntop_lr = 3e-4\nmine.fit(top_lr, n_warmup=50)"})
    assert main(["show", str(path)]) == 2
    assert "top_lr = 0.0003 (line 2), n_warmup = 50 (line 3)" in capsys.readouterr().err


def test_a_folders_libraries_tests_and_data_are_passed_over(tmp_path, capsys):
    bad = CALL.format("", "warmup_steps=50")
    files = {"job.py": bad, "test_job.py": bad, "old.py": "print 'lr'", "rows.json": "{}\n{}"}
    write(tmp_path, files)
    assert [(f.id, f.source) for f in lp.check(tmp_path)] == [
        ("warmup-too-long", str(tmp_path / "job.py"))
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_script_reads_the_same_however_it_was_saved(encoding, tmp_path):
    text = CALL.format("name = 'r\xe9glage \u2019s'", "learning_rate=0.1").replace("\n", "\r\n")
    (tmp_path / "a.py").write_bytes(text.encode(encoding))
    assert lp.load(tmp_path / "a.py") == lp.parse("transformers.linear(lr=0.1).over(9)")
