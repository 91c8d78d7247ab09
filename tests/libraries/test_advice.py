"""Following the advice of each refusal among the cases leads to the right curve."""

import json
import re
import shlex
from pathlib import Path

import pytest
from reading import write
from traced import ForkedJob, drawn

from lrplan.cli import main
from lrplan.tracing import _job, _supervisor

LINES = (Path(__file__).parents[1] / "data/cases/configs.jsonl").read_text("utf-8").splitlines()
CASES = {case["id"]: case for case in map(json.loads, LINES) if case.get("may_refuse")}

KNOWN_TO_THE_USER = {
    "diffusers-default-epochs": {"num_train_epochs": 100},
    "python-unknown-value": {"rate": 1e-5},
    "imported-name-as-value-a": {"lr": 0.01},
    "arguments-changed-unseen-a": {"epochs": 6, "lr": 0.003},
    "groups-from-a-package-a": {"lr": 1e-5},
    "length-of-another-loader-a": {"T_max": 20},
    "fairseq-broken-continuation-loses-lr": {"lr": 5e-4},
}
"""The value of each key that a refusal asks for, from the case's own files or its `why`."""
EXPECTED_THEN = {
    "python-unknown-value": {"peak": 1e-5, "total": 100},
    "imported-name-as-value-a": {"peak": 0.01},
    "fairseq-broken-continuation-loses-lr": {"peak": 5e-4},
    "grpo-repeats-its-prompts-a": {"total": 320},
    # These advise a setting for the curve without the option that cannot be drawn.
    "lightning-frequency": {"at": {"0": 0.1, "1": 0.05}},
    "own-key-picks-the-shape-a": {"peak": 0.002, "warmup": 50, "total": 200},
    "verl-one-indexed": {"at": {"0": 0, "10": 1e-6}},
}
"""The right result, where the case states none or the advice says that it gives another."""
FIRST_GROUP_OF_HIGHEST = {"groups-from-a-package-a": 0.1}
"""A label gives the first group's rate, and `trace` draws the highest group."""
MENDED_BY_HAND = {"kohya-adafactor-warmup-init": ("warmup_init=True", "warmup_init=False")}
NOT_RUNNABLE = {
    "unknown-trainer",
    "python-unknown-value",
    "imported-name-as-value-a",
    "mmyolo-scheduler-in-a-hook",
    "verl-veomni-default-cosine",
}
"""These cases hold no job to trace, and no log."""


@pytest.fixture
def lrplan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_job, "start", ForkedJob)
    monkeypatch.setattr(_supervisor, "lacks_the_probe", lambda *_: False)

    def run(command, *words):
        status = main([command, "--json", *words])
        out, err = capsys.readouterr()
        return err if status == 2 else json.loads(out)

    return run


def advised_flags(name, refusal):
    flags = []
    for setting in re.findall(r"--set (\S+=[^\s.]+)", refusal):
        key, value = shlex.split(setting)[0].split("=")
        flags += ["--set", f"{key}={KNOWN_TO_THE_USER[name][key] if value == 'VALUE' else value}"]
    if "Pass --steps-per-epoch" in refusal:
        flags += ["--steps-per-epoch", "320"]
    return flags


@pytest.mark.parametrize("name", CASES)
def test_the_advice_leads_to_the_right_curve(name, lrplan, tmp_path):
    case = CASES[name]
    write(tmp_path, case["files"])
    words = [case["source"], *case.get("args", [])]
    refusal = lrplan(case.get("command", "show"), *words)
    if not isinstance(refusal, str):
        return  # It is drawn, and test_cases.py holds it to its label.
    expected = EXPECTED_THEN.get(name, case["expect"])
    results = []
    if flags := advised_flags(name, refusal):
        at = ["--at", ",".join(expected["at"])] if "at" in expected else []
        results.append(lrplan("show", *words, *flags, *at))
    if "lrplan trace" in refusal and name not in NOT_RUNNABLE:
        rates = drawn(lrplan("trace", "--preview", "--", case["source"]))
        share = FIRST_GROUP_OF_HIGHEST.get(name, 1)
        results.append({"at": {step: share * rates[int(step)] for step in expected["at"]}})
    if name in MENDED_BY_HAND:
        source = tmp_path / case["source"]
        source.write_text(source.read_text().replace(*MENDED_BY_HAND[name]))
        expected = {"peak": 1e-4}
        results.append(lrplan("show", *words))
    assert results or name in NOT_RUNNABLE, refusal
    for result in results:
        assert isinstance(result, dict), result
        for key, value in expected.items():
            assert result[key] == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize(
    ("files", "offers_trace"),
    [
        ({"a.yaml": "opt: {kind: optax.adam, top_lr: 1}"}, False),
        ({"a.yaml": "opt: {kind: torch.optim.Adam, top_lr: 1}"}, True),
        ({"a.sh": "python fit.py --top_lr 1", "fit.py": "import jax"}, False),
        ({"a.sh": "torchrun fit.py --top_lr 1"}, True),
        ({"a.py": "import keras, mine\nkeras.optimizers.Adam(mine.rate())"}, False),
    ],
)
def test_trace_is_not_offered_for_other_frameworks(files, offers_trace, lrplan, tmp_path):
    refusal = lrplan("show", str(write(tmp_path, files)))
    assert ("lrplan trace" in refusal, "lrplan identify" in refusal) == (
        offers_trace,
        not offers_trace,
    )
