import copy
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from cases import DATA

import lrplan as lp

S = lp.linear(1.0, total=4)


def test_it_is_a_value():
    same = lp.linear(1, total="4 steps", warmup="0%")
    assert same == S == copy.deepcopy(S)
    assert len({S, same}) == 1
    assert lp.linear(1.0).over(4) != S
    with pytest.raises(AttributeError):
        S.peak = 2


def test_steps_may_be_any_whole_numbers():
    assert S(np.int8(1)) == S(1.0) == S(np.array(1)) == 0.75
    assert type(S(np.int64(1))) is float
    assert S([[0, 1], [2, 9]]).tolist() == [[1, 0.75], [0.5, 0]]
    assert S(np.array([3, 0], dtype=np.uint8)).tolist() == [0.25, 1]
    assert S(range(2)).tolist() == S(np.arange(2.0)).tolist() == [1, 0.75]
    assert S([]).shape == S.values(0).shape == (0,)


@pytest.mark.parametrize(
    "step", [-1, 0.5, True, None, "x", [0, -1], [0.5], [np.nan], [np.inf], [[1], 2]]
)
def test_bad_steps_are_refused(step):
    with pytest.raises(lp.ScheduleError, match="step"):
        S(step)


def test_an_absurd_step_is_refused():
    with pytest.raises(lp.ScheduleError, match="too large"):
        lp.inverse_sqrt(1)(10**400)


def test_values_need_a_count_without_a_total():
    with pytest.raises(lp.ScheduleError, match=r"values\(count\)"):
        lp.constant(1).values()


@pytest.mark.parametrize(
    "text",
    [
        "cosine(3e-4, warmup=2%, floor=10%)",
        "fairseq.step(lr=5e-4, warmup_updates=4000)",
        "wsd(3e-4, warmup=2B tokens, shape=1-sqrt).over(Run(300B tokens, batch_size=1024, "
        "seq_len=4096))",
        "chain(ramp(0, 1e-3, over=1%), hold(), ramp(to=0, over=20%)).over(1.5 epochs)",
        "(cosine(0.1, total=1000) * 0.5).repeat(grow=2, shrink=0.5).clip(low=1e-5)",
        "constant(1) * (constant(2) * constant(3))",
        "piecewise({0: 0, 10%: 1, 100%: 0})",
        """fairseq.manual(lr=0.1, update2lr="{'1-5': 0.2}")""",
        'mindformers.ConstantWarmUpLR(learning_rate=1, warmup_steps=0, "a b"="None", c=[True, '
        "{d: x}])",
    ],
)
def test_the_text_form_prints_as_it_is_written(text):
    assert str(lp.parse(text)) == text


def test_python_can_be_pasted():
    text = """lp.wsd(3e-4,  # the peak
        warmup="2 %", shape='cosine',).over(lp.Run(1e3))"""
    assert lp.parse(text) == lp.wsd(3e-4, warmup="2%", shape="cosine").over(1000)
    assert lp.parse('lp.dialect("fairseq.fixed", lr=[1])') == lp.dialect("fairseq.fixed", lr=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a value"),
        ("3e-4", "not a schedule"),
        ("cosine(1", "expected ','"),
        ("cosine(1))", "expected the end"),
        ("cosin(1)", "Did you mean 'cosine'"),
        ("fairsek.step(lr=1)", "Did you mean 'fairseq'"),
        ("fairseq.stpe(lr=1)", "Did you mean 'fairseq.step'"),
        ("cosine(1).clamp(1)", "no method 'clamp'"),
        ("cosine(1, warmup=1, warmup=2)", "twice"),
        ("cosine(2 * 3)", "no arithmetic"),
        ("cosine(cosine(1))", "peak="),
        ("cosine(1).over(Run(1, batchsize=2))", "Did you mean 'batch_size'"),
        ("__import__('os').system('true')", "no schedule '__import__'"),
        ("chain(" * 10_000, "nested"),
        ("[" * 10_000, "nested"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.parse(text)


def test_json_writes_defaults_out():
    saved = json.loads(lp.wsd(1).to_json())
    assert (saved["version"], saved["schedule"]["args"]["decay"]) == (3, "20%")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-9], "not the JSON"),
        (lambda text: "[" * 10**5, "not the JSON"),
        (lambda text: "{}", "lacks"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "Upgrade"),
        (lambda text: text.replace('"args"', '"arguments"'), "damaged"),
        (lambda text: text.replace("1.0", "NaN"), "peak"),
        (lambda text: text.replace('"linear"', '"clip"'), "made of 1"),
    ],
)
def test_bad_json_is_refused(damage, message):
    with pytest.raises(lp.ScheduleError, match=message):
        lp.from_json(damage(S.to_json()))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stored_schedules_still_open(version):
    for line in (DATA / "stored" / f"schedules-v{version}.jsonl").read_text().splitlines():
        entry = json.loads(line)
        s = lp.from_json(json.dumps(entry["saved"]))
        assert s == lp.parse(entry["text"])
        assert s(entry["steps"]) == pytest.approx(entry["values"], rel=1e-12)
    assert pickle.loads((DATA / "stored" / f"schedule-v{version}.pickle").read_bytes()) == S


def test_building_and_stepping_loads_the_standard_library_only():
    code = """
import sys
before = set(sys.modules)
import lrplan
lrplan.parse("fairseq.fixed(lr=1)")(1), lrplan.cosine(1, total=5)(1)
print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "{'lrplan'}"


def test_every_public_name_exists():
    assert all(callable(getattr(lp, name)) for name in lp.__all__)
    assert not hasattr(lp, "recipe")


def test_the_first_value_waits_for_neither_parsers_nor_edits():
    code = "import sys, lrplan; lrplan.cosine(1, total=5)(1); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"json", "lrplan.core._text", "lrplan.core._edits"} & set(loaded)


@pytest.mark.parametrize(
    "text", ["chain(hold(2, over=1))", "constant(4) * 0.5", "constant(4).scale(at=0, by=0.5)"]
)
def test_a_fresh_process_finds_every_builder_of_a_saved_schedule(text):
    code = "import sys, lrplan; print(lrplan.from_json(sys.argv[1])(0))"
    command = [sys.executable, "-c", code, lp.parse(text).to_json()]
    assert float(subprocess.check_output(command)) == 2
