import json
import shlex

import pytest
import yaml
from cases import DATA

import lrplan as lp
from lrplan.cli import main

LIBAI = "libai.WarmupCosineLR(lr=1, max_iter=100, warmup_factor=0.1"
CUT_SHORT = (DATA.parent.parent / "examples" / "fairseq.yaml").read_text()


@pytest.mark.parametrize(
    ("text", "rule", "words"),
    [
        (
            "transformers.constant(lr=1, num_warmup_steps=5)",
            "warmup-ignored",
            "constant_with_warmup",
        ),
        (f"{LIBAI}, warmup_iter=100)", "warmup-too-long", "until step 100"),
        ("cosine(1, warmup=100%)", "warmup-too-long", "100% of the run"),
        (f"{LIBAI}, warmup_iter=10, warmup_method=constant)", "warmup-jump", "from 0.1 to 0.9755"),
        (
            "timm.CosineLRScheduler(lr=1, t_initial=100, warmup_t=50, warmup_lr_init=0.01)",
            "warmup-jump",
            "epoch 50",
        ),
        (f"{LIBAI}, warmup_iter=0).over(50)", "decay-cut-short", "only at step 100"),
        ("multistep(1, at=[5, 300], total=100)", "decay-cut-short", "drop at step 300"),
        ("step(1, every=500, total=100)", "decay-cut-short", "first drops"),
        ("cosine(1, floor=100%)", "flat-decay", "never decays"),
        ("torch.CosineAnnealingLR(lr=1, T_max=50).over(100)", "climbs-again", "From step 50"),
        ("fairseq.cosine(lr=1, max_update=100).over(150)", "climbs-again", "From step 100"),
        ("multistep(1, at=5, factor=10, total=100)", "climbs-again", "From step 5"),
        (f"{LIBAI}, warmup_iter=10).over(1e9)", "zero-rate", "from step 100"),
        (
            "torch.CosineAnnealingLR(lr=1, T_max=100, eta_min=2).over(100)",
            "flat-decay",
            "above the peak",
        ),
        ("torch.StepLR(lr=1, step_size=30, gamma=10).over(100)", "climbs-again", "less than 1"),
        ("constant(0, total=100)", "zero-rate", "100% of the run"),
        ("fairseq.step(lr=1, warmup_init_lr=0.1)", "no-effect", "warmup_updates"),
        (
            "mindformers.ConstantWarmUpLR(learning_rate=1, warmup_steps=5, warmup_lr_int=0)",
            "misspelt",
            "warmup_lr_init",
        ),
    ],
)
def test_each_mistake_gives_one_finding(text, rule, words):
    (finding,) = lp.check(text)
    assert finding.id == rule
    assert words in finding.message
    assert lp.check(lp.parse(text), ignore=[rule]) == []


@pytest.mark.parametrize(
    "text",
    [
        "cosine(3e-4, warmup=2%, floor=10%)",
        "cosine(3e-4, warmup=20k)",
        "wsd(3e-4, warmup=2B tokens)",
        "linear(1, warmup=1, total=3)",
        "linear(1, warmup=3, start=10%, total=100).staircase(1)",
        "cosine(1, warmup=3 epochs, start=10%).staircase(1 epoch).over(90 epochs)",
        "polynomial(1, power=5, total=1e9)",
        "one_cycle(1)",
        "torch.CosineAnnealingLR(lr=1, T_max=50, interval=epoch).over(5000)",
        "torch.CosineAnnealingLR(lr=1, T_max=500).over(3 epochs)",
        "deepspeed.LRRangeTest(lr_range_test_min_lr=1e-5).over(9000)",
        "cyclic(1, period=50, total=1010)",
        "cosine(1, total=100).repeat(grow=2).over(1000)",
        "multistep(1, at=[30, 60, 90], total=90)",
        "inverse_sqrt(1, warmup=4000)",
        "exponential(1, factor=0.99, total=100)",
        "cosine(1, total=100).switch(at=100, to=wsd(0.5, total=300), blend=20)",
        "torch.CosineAnnealingWarmRestarts(lr=1, T_0=30).over(100)",
        "deepspeed.WarmupDecayLR(total_num_steps=20, warmup_num_steps=4)",
        "fairseq.fixed(lr=1, warmup_updates=2, max_update=100)",
    ],
)
def test_sound_schedules_give_none(text):
    assert lp.check(text) == []


@pytest.fixture
def check(capsys):
    def run(*args):
        status = main(["check", "--json", *map(str, args)])
        return status, json.loads(capsys.readouterr().out or "null")

    return run


@pytest.fixture
def project(tmp_path):
    files = {
        "a/train.yaml": CUT_SHORT,
        "a/fine.yaml": "schedule: cosine(1)",
        "b/other.json": '{"name": "no schedule"}',
        "b/open.yaml": "optimization: {max_update: '???'}",
        "b/wrong.yaml": "optimization: {lr: [1]}\nlr_scheduler:\n  _name: step\n  lr_decay: 2",
        ".hidden/train.yaml": CUT_SHORT,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_a_folder_is_searched_and_findings_name_file_and_line(project, check):
    status, report = check(project)
    found = [(f["id"], f["severity"], f["source"], f["line"]) for f in report["findings"]]
    assert found == [
        ("decay-cut-short", "warning", str(project / "a/train.yaml"), 10),
        ("unreadable", "note", str(project / "b/open.yaml"), 1),
        ("refused", "error", str(project / "b/wrong.yaml"), 4),
    ]
    assert (status, report["checked"]) == (1, 2)
    assert report["needs"] == {str(project / "a/fine.yaml"): ["total_steps"]}


def test_the_exit_status(project, check):
    assert check(project, "--ignore", "decay-cut-short,refused")[0] == 0  # A note remains.
    assert check(project / "a/fine.yaml")[0] == 0
    assert check(project / "a/fine.yaml", "--ignore", "typo") == (2, None)
    status, report = check(project / "b/other.json", project / "a/train.yaml")
    assert (status, len(report["findings"])) == (2, 1)


def test_the_pre_commit_hook_passes_over_other_files(project, capsys):
    (hook,) = yaml.safe_load((DATA.parent.parent / ".pre-commit-hooks.yaml").read_text())
    command = shlex.split(hook["entry"])[1:]
    assert main([*command, str(project / "b/other.json")]) == 0
    assert main([*command, str(project / "b/other.json"), str(project / "a/train.yaml")]) == 1
    assert "train.yaml:10: warning decay-cut-short: The run ends" in capsys.readouterr().out


def test_on_real_configs_it_finds_the_labelled_mistakes_and_one_twin(corpus, check):
    found = check(corpus / "configs")[1]["findings"]
    reported = {
        (f["source"].rpartition("/")[2], f["selected"]): f["id"]
        for f in found
        if f["id"] != "unreadable"
    }
    entries = map(json.loads, (corpus / "manifest.jsonl").read_text().splitlines())
    labelled = {
        (entry["file"].rpartition("/")[2], label.get("select"))
        for entry in entries
        for label in (entry["expect"], *entry["expect"].get("also", []))
        if entry["file"].startswith("configs/") and label.get("findings")
    }
    assert len(labelled) == 8
    assert reported.keys() == labelled | {("cnns-tensorflow2.yml", "resnet50_mlperf_pod4_bs20")}
    assert [*reported.values()] == [
        "warmup-ignored",
        "flat-decay",
        "decay-cut-short",
        "suspect-merge",
        "decay-cut-short",
        "decay-cut-short",
        "flat-decay",
        "warmup-jump",
        "warmup-too-long",
    ]
    assert all(f["line"] for f in found if f["id"] != "unreadable")


def test_a_misspelt_option_fails_the_hook_and_an_ignored_flag_is_mentioned(tmp_path, check):
    section = {"type": "WarmupLR", "params": {"warmup_max_lr": 1, "warmup_steps": 5}}
    (tmp_path / "ds.json").write_text(json.dumps({"scheduler": section}))
    status, report = check(tmp_path)
    assert (status, report["findings"][0]["id"]) == (1, "misspelt")
    assert "--steps has no effect" in check("cosine(1, total=100)", "--steps", 50)[1]["notes"][0]


def test_in_a_folder_a_config_that_cannot_be_built_is_an_error(tmp_path, check):
    (tmp_path / "a.yaml").write_text("lr_scheduler_type: cosine\nlearning_rate: -1\nmax_steps: 9")
    (tmp_path / "template.yaml").write_text("a: {{ x }\n b")
    status, report = check(tmp_path)
    found = [(each["id"], each["severity"], each["line"]) for each in report["findings"]]
    assert (status, found) == (1, [("invalid", "error", 2), ("unreadable", "note", None)])


def test_a_log_in_a_folder_does_not_hide_its_configs(tmp_path, check):
    (tmp_path / "metrics.csv").write_text("step,lr\n" + "".join(f"{n},0.1\n" for n in range(9)))
    assert "identified from 9 rows" in check(tmp_path)[1]["notes"][0]
    (tmp_path / "a.yaml").write_text("schedule: cosine(1, floor=100%)")
    assert [each["id"] for each in check(tmp_path)[1]["findings"]] == ["flat-decay"]


def test_a_logs_notes_are_about_its_rates_and_say_each_thing_once(corpus, check):
    notes = check(corpus / "logs/ultralytics-csv/yolov8-linear.csv")[1]["notes"]
    assert sum("warm-up" in note for note in notes) == 1
    assert not any("--loss-column" in note for note in notes)


UNFOLLOWED = """
import torch
from project import build_model, build_scheduler

optimizer = torch.optim.AdamW(build_model().parameters(), lr=1e-3)
scheduler = build_scheduler(optimizer)
for step in range(1000):
    optimizer.step()
    scheduler.step()
"""


@pytest.fixture
def scripts(tmp_path):
    """Write two training scripts that cannot be read, among files that train nothing."""
    files = {
        "run.sh": "python -m own.trainer --max_lr 3e-4 --decay cosine\n",
        "train.py": UNFOLLOWED,
        "plot.py": "def label(lr):\n    return f'lr={lr}'\n",
        "setup.sh": "# Then train with --lr 3e-4\nls -lr data\npip install -e .\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return [str(tmp_path / "run.sh"), str(tmp_path / "train.py")]


@pytest.mark.parametrize("configs", [0, 1])
def test_training_scripts_that_cannot_be_read_are_counted(
    configs, scripts, tmp_path, check, capsys
):
    if configs:
        (tmp_path / "fine.yaml").write_text("schedule: cosine(1, total=100)")
    status, report = check(tmp_path)
    assert (status, report["checked"], report["unread_scripts"]) == (0, configs, scripts)
    found = [(each.id, each.severity, each.source) for each in lp.check(tmp_path)]
    assert found == [("unreadable", "note", script) for script in scripts]

    assert main(["check", str(tmp_path)]) == 0
    verdict, *listed, advice = capsys.readouterr().out.splitlines()
    checked = "No mistakes in 1 schedule." if configs else "No schedule was checked."
    assert verdict == f"{checked} 2 training scripts could not be read:"
    assert [line.strip() for line in listed] == scripts
    assert main(shlex.split(advice.partition("lrplan ")[2])) == 2
    assert "max_lr" in capsys.readouterr().err


def test_an_unread_script_does_not_hide_the_log_beside_it(scripts, tmp_path, check):
    (tmp_path / "log.csv").write_text("step,lr\n" + "".join(f"{n},0.1\n" for n in range(9)))
    status, report = check(tmp_path)
    assert (status, report["checked"], report["unread_scripts"]) == (0, 1, scripts)


LAMBDA_LR = """
import math
import torch

optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: {})
for step in range(1000):
    optimizer.step()
    scheduler.step()
"""
HALF_COSINE = "0.5 + 0.5 * math.cos(math.pi * {})"


@pytest.mark.parametrize(
    ("factor", "rule", "words"),
    [
        (f"n / 400 if n < 400 else {HALF_COSINE.format('n / 1000')}", "warmup-jump", "step 400"),
        ("(n + 1) / 340 if n < 340 else 1 - n / 1000", "warmup-jump", "from 0.1 to 0.066"),
        ("n / 100 if n <= 100 else 0.5", "warmup-jump", "step 101"),
        ("(n // 50 + 1) / 8 if n < 400 else 1 - n // 50 / 20", "warmup-jump", "step 400"),
        (HALF_COSINE.format("n / 4000"), "decay-cut-short", "only at step 4,000"),
        (HALF_COSINE.format("(n // 50) / 80"), "decay-cut-short", "only at step 4,000"),
        ("n / 90 if n < 90 else max(0, 1 - (n - 90) / 3000)", "decay-cut-short", "step 3,090"),
        (f"n / 400 if n < 400 else {HALF_COSINE.format('(n - 400) / 600')}", None, ""),
        (f"n / 20 if n < 20 else {HALF_COSINE.format('n / 1000')}", None, ""),
        ("min((n + 1) / 2, (2 / (n + 1)) ** 0.5)", None, ""),
        ("1 - 0.9 * n / 1000", None, ""),
        ("math.cos(7 * math.pi * n / (16 * 1000))", None, ""),
        ("max(0.999**n, 0.01)", None, ""),
        ("0.5 ** (n // 300)", None, ""),
        ("0.5 ** (n // 100)", None, ""),
    ],
)
def test_mistakes_in_the_formula_of_a_lambda_lr(factor, rule, words, tmp_path):
    (script := tmp_path / "train.py").write_text(LAMBDA_LR.format(factor))
    found = lp.check(script)
    assert [each.id for each in found] == ([rule] if rule else [])
    assert all(words in each.message for each in found)


@pytest.mark.parametrize(
    ("name", "arguments"), [("cosine_decay", [1e-5, 1000]), ("linear_schedule", [1e-5, 0, 1000])]
)
@pytest.mark.parametrize(("accumulation", "rules"), [(1, []), (4, ["decay-cut-short"])])
def test_accumulation_cuts_a_decay_of_mlx_lm_short(name, arguments, accumulation, rules, tmp_path):
    config = {"fine_tune_type": "lora", "iters": 1000, "grad_accumulation_steps": accumulation}
    config["lr_schedule"] = {"name": name, "arguments": arguments}
    (path := tmp_path / "lora.yaml").write_text(yaml.safe_dump(config))
    found = lp.check(path)
    assert [each.id for each in found] == rules
    assert all("ends at step 250, but the decay only at step 1,000" in f.message for f in found)


def test_a_setting_for_one_file_of_a_folder_leaves_the_others_checked(tmp_path, check, capsys):
    trainer = "learning_rate: 1.0e-3\nlr_scheduler_type: linear\nmax_steps: 50\n"
    (tmp_path / "long.yaml").write_text(trainer + "warmup_steps: 100")
    (tmp_path / "own.yaml").write_text(trainer + "use_wsd: true")
    assert check(tmp_path)[1]["unread_configs"] == [str(tmp_path / "own.yaml")]
    main(["check", str(tmp_path)])
    assert "1 mistake in 1 schedule. 1 config could not be read." in capsys.readouterr().out

    status, report = check(tmp_path, "--set", "use_wsd=null")
    assert (status, report["checked"]) == (1, 2)
    assert [found["id"] for found in report["findings"]] == ["warmup-too-long"]
    assert check(tmp_path, "--set", "use_wsd=null", "--set", "max_stpes=9")[0] == 2


def test_a_setting_for_one_of_a_files_schedules_leaves_the_others_checked(tmp_path, check):
    optimizer = "{optimizer: {_target_: torch.optim.SGD, lr: 0.1}}"
    path = tmp_path / "gan.yaml"
    path.write_text(f"gen: {optimizer}\ndisc: {optimizer}\ntrainer: {{max_steps: 100}}")
    status, report = check(path, "--set", "gen.optimizer.lr=0.3")
    assert (status, report["checked"]) == (0, 2)
    status, report = check(path, "--set", "gen.optimizer.lr=-1")
    assert (status, [found["id"] for found in report["findings"]]) == (1, ["invalid"])
    assert check(path, "--set", "gen.optimiser.lr=0.3")[0] == 2
