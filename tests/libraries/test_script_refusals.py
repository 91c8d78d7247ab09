"""What a refusal of a Python file names, and that its advice works."""

import json
import re

import pytest
from pytest import approx
from reading import read, write

import lrplan as lp
from lrplan.cli import main

LOOP = """
import torch
from far import tools
{}
for step in range({}):
    optimizer.step()
"""
OPTIMIZER = "optimizer = torch.optim.SGD(net.parameters(), lr={})"
TRAINER = """
import dataclasses, transformers
from transformers import Trainer, TrainingArguments
from far import tools
args = TrainingArguments("out", learning_rate=0.4, max_steps=4)
{}
"""
KERAS = """
import keras
from far import tools
rate = keras.optimizers.schedules.PolynomialDecay(1.0, 2, 0.5)
model.compile(optimizer=keras.optimizers.Adam(rate))
{}
"""
OPTAX = """
import optax
from far import tools
tx = optax.chain(optax.clip(1.0), optax.adam(optax.linear_schedule(1.0, 0.5, 2)))
{}
"""


def refusal(folder, files, **facts):
    with pytest.raises(lp.ScheduleError) as caught:
        read(folder, files, **facts)
    return caught.value


@pytest.mark.parametrize(
    ("text", "values", "rates"),
    [
        (
            LOOP.format("base, n = tools.load()\n" + OPTIMIZER.format("2 * base"), "n"),
            {"base": 0.1, "n": 3},
            [0.2] * 3,
        ),
        (
            LOOP.format("lr = tools.load()\n" + OPTIMIZER.format("2 * lr"), 2),
            {"lr": 0.1},
            [0.2] * 2,
        ),
        (KERAS.format("tools.train(model)"), {"run.steps": 4}, [1, 0.75, 0.5, 0.5]),
        (OPTAX.format("tools.train(tx)"), {"run.steps": 4}, [1, 0.75, 0.5, 0.5]),
    ],
)
def test_a_refusal_lists_all_the_settings_that_draw_the_curve(
    text, values, rates, tmp_path, capsys
):
    path = str(write(tmp_path, {"a.py": text}))
    assert main(["show", path]) == 2
    assert sorted(re.findall(r"--set ([\w.]+)=", capsys.readouterr().err)) == sorted(values)
    flags = [word for key, value in values.items() for word in ("--set", f"{key}={value}")]
    steps = ",".join(map(str, range(len(rates))))
    assert main(["show", path, *flags, "--json", "--at", steps]) == 0
    shown = json.loads(capsys.readouterr().out)
    assert shown["total"] == len(rates)
    assert list(shown["at"].values()) == approx(rates)


@pytest.mark.parametrize(
    "line",
    [
        "tools.adjust(optimizer)",
        "if tools.stalls(): break",
        "rate = rate / 2; optimizer.param_groups[0]['lr'] = rate",
        "if step > 2: scheduler.step()",
    ],
)
def test_no_setting_is_offered_where_none_can_help(line, tmp_path):
    start = "rate = tools.rate()\n" + OPTIMIZER.format(0.1)
    start += "\nscheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)" * ("scheduler" in line)
    error = refusal(tmp_path, {"a.py": LOOP.format(start, 9) + f"    {line}"})
    assert error.kind == "unreadable"
    assert "overrides" not in str(error)
    assert "lrplan trace --preview" in str(error)


@pytest.mark.parametrize("package", ["jax", "keras", "oneflow", "megengine", "mindspore", "other"])
def test_only_a_job_on_torch_is_sent_to_trace(package, tmp_path):
    error = refusal(tmp_path, {"a.py": f"import {package}\n{package}.train(lr=0.1)"})
    assert "trace" not in error.message()


def test_a_line_of_an_imported_file_is_named_with_that_file(tmp_path):
    helper = "from far import tools\n\ndef prepare(optimizer):\n    tools.adjust(optimizer)"
    start = OPTIMIZER.format(0.1) + "\nimport helper\nhelper.prepare(optimizer)"
    error = refusal(tmp_path, {"a.py": LOOP.format(start, 9), "helper.py": helper})
    assert "line 4 of helper.py passes it to adjust()" in str(error)


@pytest.mark.parametrize(
    "start",
    [
        "from .common.train import train",
        "from libai.config import get_config\ntrain = get_config('common/train.py').train",
    ],
)
def test_a_missing_file_of_a_config_is_named(start, tmp_path):
    error = refusal(tmp_path, {"a.py": f"{start}\ntrain.train_iter = 100"})
    assert error.kind == "unreadable"
    assert "common/train.py" in str(error)
    assert "trace" not in error.message()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("import torch\nlr = 0.1\nprint(torch.zeros(3))", "unrecognised"),
        ("import lightning\nlightning.Trainer(max_epochs=3).fit(model)", "unreadable"),
        ("import torch\nclass A(B):\n    def f(self): return torch.optim.Adam(p)", "unreadable"),
        (LOOP.format(OPTIMIZER.format("tools.RATE"), 9), "unreadable"),
    ],
)
def test_a_script_that_trains_differs_from_a_file_that_does_not(text, kind, tmp_path):
    assert refusal(tmp_path, {"a.py": text}).kind == kind


@pytest.mark.parametrize(
    "rest",
    [
        "class Mine(Trainer):\n    def create_scheduler(self, n): pass\nMine(net, args).train()",
        "class Mine(Trainer):\n    def log(self, x): self.lr_scheduler.step()\nMine(net, args)",
        "tools.Trainer(net, args).train()",
        "tools.tune(args)",
        "args.set_lr_scheduler('cosine')",
        "Trainer(net, dataclasses.replace(args, learning_rate=0.1))",
        "Trainer(net, args, optimizers=tools.both())",
        "Trainer(net, args, callbacks=[tools.Callback()])",
        "Trainer(net, args, callbacks=[transformers.EarlyStoppingCallback()])",
        "trainer = Trainer(net, args)\ntrainer.lr_scheduler = tools.scheduler()",
        "trainer = Trainer(net, args)\ntrainer.args.learning_rate = 0.1",
        "trainer = Trainer(net, args)\ntools.patch(trainer)",
        "trainer = Trainer(net, args)\ntrainer.train()\ntrainer.train()",
        "trainer = Trainer(net, args)\nfor stage in range(2): trainer.train()",
        "Trainer.create_scheduler = tools.create\nTrainer(net, args).train()",
    ],
)
def test_a_trainer_that_other_code_can_overrule_is_refused(rest, tmp_path):
    assert "lrplan trace" in str(refusal(tmp_path, {"a.py": TRAINER.format(rest)}))


@pytest.mark.parametrize(
    "rest",
    [
        "class Mine(Trainer):\n    def compute_loss(self, x): return x\nMine(net, args).train()",
        "trainer = Trainer(net, args)\ntrainer.train()\ntrainer.save_model(args.output_dir)",
        "t = Trainer(net, args)\nif tools.saved(): t.train(True)\nelse: t.train()",
        "print(args)\ntools.seed(args.seed)\nargs.report_to = []\nTrainer(net, args).train()",
    ],
)
def test_an_ordinary_use_of_a_trainer_is_drawn(rest, tmp_path):
    found = read(tmp_path, {"a.py": TRAINER.format(rest)})
    assert found.schedule.values() == approx([0.4, 0.3, 0.2, 0.1])


@pytest.mark.parametrize(
    "text",
    [
        KERAS.format("model.fit(data, epochs=2, steps_per_epoch=3)"),
        KERAS.format("model.fit(data, epochs=3)"),
        OPTAX.format("state = tx.init(p)\nfor i in range(6):\n    u, state = tx.update(g, state)"),
    ],
)
def test_the_length_of_a_run_outside_torch_is_read(text, tmp_path):
    found = read(tmp_path, {"a.py": text}, steps_per_epoch=2)
    assert found.schedule.values() == approx([1, 0.75, 0.5, 0.5, 0.5, 0.5])


def test_a_loop_over_a_loader_that_changes_with_the_epoch_is_refused(tmp_path):
    text = f"""
        import torch
        {OPTIMIZER.format(0.1)}
        loaders = [torch.utils.data.DataLoader(data, size) for size in (2, 8)]
        for epoch in range(4):
            for batch in loaders[epoch % 2]:
                optimizer.step()
        """
    assert "unknown length" in str(refusal(tmp_path, {"a.py": text}, steps_per_epoch=5))


@pytest.mark.parametrize("more", ["deepspeed={'scheduler': {'type': 'WarmupLR'}}", "**tools.all()"])
def test_arguments_that_differ_in_any_key_are_two_schedules(more, tmp_path):
    second = f"TrainingArguments('out', learning_rate=0.4, max_steps=4, {more})"
    assert "2 schedules" in str(refusal(tmp_path, {"a.py": TRAINER.format(second)}))


def test_each_call_of_a_function_that_trains_is_a_schedule_of_its_own(tmp_path):
    text = f"""
        import torch
        def fit(rate, steps):
            {OPTIMIZER.format("rate")}
            for step in range(steps):
                optimizer.step()
        fit(0.1, 2)
        fit(0.5, 3)
        """
    names = re.findall(r"line-[\d-]+", str(refusal(tmp_path, {"a.py": text})))
    drawn = [read(tmp_path, {"a.py": text}, select=name).schedule.values() for name in names]
    assert [list(rates) for rates in drawn] == [[0.1] * 2, [0.5] * 3]


@pytest.mark.parametrize(
    "start",
    [
        "try:\n    import fast\n    rate = 0.5\nexcept ImportError:\n    rate = 0.1",
        "import os, dotenv\ndotenv.load_dotenv()\nrate = float(os.getenv('LR', 0.1))",
        "p = tools.Parser()\np.add_argument('--lr', default=0.1)\nrate = p.parse_args().lr",
    ],
)
def test_a_default_that_other_code_may_replace_is_asked_for(start, tmp_path):
    files = {"a.py": LOOP.format(f"{start}\n{OPTIMIZER.format('rate')}", 2)}
    assert "overrides={'rate'" in str(refusal(tmp_path, files))
    assert read(tmp_path, files, overrides={"rate": 0.3}).schedule.values() == approx([0.3, 0.3])


def test_an_exit_at_a_fixed_step_ends_the_run_whatever_its_status(tmp_path):
    text = LOOP.format("import sys\n" + OPTIMIZER.format(0.1), 9) + "    if step == 2: sys.exit(1)"
    assert read(tmp_path, {"a.py": text}).schedule.total == 3


@pytest.mark.parametrize(
    "line", ["model.optimizer.learning_rate = 0.5", "model.compile('sgd')", "tools.tune(model)"]
)
def test_a_keras_model_whose_optimizer_may_change_is_refused(line, tmp_path):
    text = "import keras\nmodel = keras.Sequential()" + KERAS.format(f"{line}\nmodel.fit(data)")
    assert "The curve is not known" in str(refusal(tmp_path, {"a.py": text}))


SHARED = {
    "train.py": LOOP.format(
        "import config, project\n" + OPTIMIZER.format("config.LR * config.run['scale']"), 2
    ),
    "config.py": "LR = 0.1\nrun = {'scale': 2}\n",
}


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("project/setup.py", "import config\ndef prepare(): config.LR = 0.5"),
        ("project/deep/setup.py", "import os, config as c\ndef prepare(): c.LR *= 2"),
        ("project/setup.py", "import config\ndef put(key): setattr(config, key, 1)"),
        ("project/setup.py", "from config import run\ndef prepare(): run['scale'] = 4"),
        ("project.py", "import config\nconfig.LR = 0.5"),
    ],
)
def test_code_beside_the_script_may_change_its_config_module(tmp_path, file, code):
    assert f"{file}:2" in str(refusal(tmp_path, {**SHARED, file: code}))


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("project/setup.py", "import config\ndef prepare(): config.DEVICE = config.LR"),
        ("project/setup.py", "from config import run\ndef prepare(): run['name'] = 'a'"),
        ("project/setup.py", "def prepare(config): config.LR = 0.5"),
        ("project.py", "import config\ndef never_called(): config.LR = 0.5"),
        ("unused/setup.py", "import config\nconfig.LR = 0.5"),
    ],
)
def test_code_that_leaves_the_rate_in_the_config_module_alone(tmp_path, capsys, file, code):
    assert main(["show", str(write(tmp_path, {**SHARED, file: code})), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["peak"] == approx(0.2)


def test_a_config_module_that_changes_its_base_is_followed(tmp_path, capsys):
    files = {
        "train.py": LOOP.format("from mine import run\n" + OPTIMIZER.format("run['lr']"), 2),
        "mine.py": "from base import run\nrun['lr'] = 0.5\n",
        "base.py": "run = {'lr': 0.1}\n",
    }
    assert main(["show", str(write(tmp_path, files)), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["peak"] == 0.5


@pytest.mark.parametrize(
    ("code", "is_drawn"),
    [
        ("from .config import run\ndef prepare(new): run.update(new)", False),
        ("from . import config\ndef prepare(): config.run['lr'] = 0.5", False),
        ("from project.config import run\nrun['lr'] = 0.5  # Another job's config.", True),
    ],
)
def test_a_config_module_inside_the_package(tmp_path, code, is_drawn):
    lines = "from project.config import run\n" + OPTIMIZER.format("run['lr']")
    files = {
        "train.py": LOOP.format(lines, 2),
        "project/config.py": "run = {'lr': 0.1}",
        "project/other.py": code,
    }
    words = ["show", str(write(tmp_path, files))]
    assert main(words) == (0 if is_drawn else 2)
    assert is_drawn or main([*words, "--set", "lr=0.5"]) == 0
