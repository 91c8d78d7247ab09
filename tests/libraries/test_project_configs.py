"""The configs of detectron2, GPT-NeoX, torchtitan, OLMo, LLM Foundry and the like."""

import json

import pytest
from pytest import approx

import lrplan as lp
from lrplan.core._diagnostics import Note
from lrplan.sources import SourceOptions, read_file

FORMATS = ("detectron2", "gpt-neox", "torchtitan", "olmo", "llm-foundry", "litgpt", "torchtune")
NEOX = '{"optimizer": {"type": "Adam", "params": {"lr": 1}}, # the peak\n'
TITAN = "[model]\nflavor = '8B'\n[optimizer]\nlr = 1\n[training]\nsteps = 1_000\n"
OLMO = (
    "optimizer: {learning_rate: 1}\nglobal_train_batch_size: 2\nmodel: {max_sequence_length: 5}\n"
)
FOUNDRY = "optimizer: {lr: 1}\nglobal_train_batch_size: 2\nmax_seq_len: 5\n"
LITGPT = "out_dir: out\noptimizer: {class_path: torch.optim.AdamW, init_args: {lr: 1}}\n"
TUNE = "optimizer: {_component_: torch.optim.AdamW, lr: 1}\nprofiler: {warmup_steps: 3}\n"
TUNE_COSINE = "lr_scheduler:\n  _component_: torchtune.modules.get_cosine_schedule_with_warmup\n"
CNN = "a:\n  model_size: 50\n  replicas: 2\n  dataset: imagenet\n"
BERT = """\
small: &small
  {learning_rate: 1, lr_schedule: linear, lr_warmup: 0.25, training_steps: 10, device_iterations: 1}
long: &long
  <<: *small
  training_steps: 100
long_wide: {<<: *small}
long_fast: {<<: *long, learning_rate: 2}
small_flat: {<<: *small, lr_schedule: constant}
squad: {<<: *small, num_epochs: 3}
"""


@pytest.fixture
def file(tmp_path):
    def write(text, name=None):
        path = tmp_path / (name or ("train.toml" if text.startswith("[") else "train.yaml"))
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("format", "text", "flags", "peak", "warmup", "total", "floor"),
    [
        ("detectron2", "SOLVER: {IMS_PER_BATCH: 2, BASE_LR: 1}", "", 1, 1000, 40000, 0.1),
        ("detectron2", "SOLVER:\n  BASE_LR: 1\n  STEPS: ()", "--steps 5000", 1, 1000, 5000, 1),
        (
            "detectron2",
            "SOLVER:\n  STEPS: !!python/tuple [2000, 3000]",
            "",
            1e-3,
            1000,
            40000,
            1e-5,
        ),
        ("gpt-neox", NEOX + '"train-iters": 200, "min_lr": 1e-1,}', "", 1, 2, 200, 0.1),
        ("gpt-neox", NEOX + '"train-iters": 200}', "--set train_iters=400", 1, 4, 400, 0),
        ("gpt-neox", NEOX + '"train_epochs": 2}', "--steps-per-epoch 50", 1, 1, 100, 0),
        ("torchtitan", TITAN, "", 1, 200, 1000, 0),
        ("torchtitan", TITAN + "warmup_steps = 20", "", 1, 20, 1000, 0),
        ("torchtitan", TITAN + "[lr_scheduler]\nlr_min = 0.5", "", 1, 200, 1000, 0.5),
        ("olmo", OLMO + "max_duration: 10001T", "", 1, 100, 1001, 0.1),
        ("olmo", OLMO + "max_duration: 1e3\nscheduler: {t_max: null}", "", 1, 100, 1000, 0.1),
        ("olmo", OLMO + "scheduler: {t_warmup: 5e2, units: tokens}", "", 1, 50, 10000, 0.1),
        (
            "llm-foundry",
            FOUNDRY
            + "max_duration: 1001tok\nscheduler: {name: cosine_with_warmup, t_warmup: 50tok}",
            *("", 1, 5, 101, 0),
        ),
        (
            "llm-foundry",
            FOUNDRY + "max_duration: 2\nscheduler: {name: constant_with_warmup, t_warmup: 0.1dur}",
            *("--steps-per-epoch 49", 1, 9, 98, 1),
        ),
        (
            "llm-foundry",
            "parameters:\n  n: 80ba\n  max_duration: ${n}\n  optimizer: {lr: 1}\n"
            "  scheduler: {name: linear_decay_with_warmup, t_warmup: 8ba, alpha_f: 0.1}",
            *("", 1, 8, 80, 0.1),
        ),
        (
            "litgpt",
            LITGPT + "devices: 2\ntrain: {max_tokens: 1e4, global_batch_size: 17, "
            "lr_warmup_steps: 5}",
            *("--seq-len 10", 1, 5, 62, 4e-5),
        ),
        (
            "litgpt",
            "checkpoint_dir: x\ntrain: {epochs: 2, lr_warmup_steps: 5, learning_rate: 1}",
            *("--steps-per-epoch 20", 1, 5, 40, 0),
        ),
        (
            "litgpt",
            LITGPT + "train: {epochs: 2, max_steps: 30, lr_warmup_steps: 5}",
            *("--steps-per-epoch 20", 1, 5, 30, 0),
        ),
        ("torchtune", TUNE + "epochs: 2\nmax_steps_per_epoch: 30", "", 1, 0, 60, 1),
        (
            "torchtune",
            TUNE + TUNE_COSINE + "  num_warmup_steps: 4\nepochs: 2\nmax_steps_per_epoch: 30",
            *("--steps-per-epoch 10", 1, 4, 20, 0),
        ),
        (
            "torchtune",
            TUNE + "num_steps: 100\nbatch_size: 8\nppo_epochs: 2\nppo_batch_size: 4",
            *("", 1, 0, 48, 1),
        ),
        ("graphcore", CNN, "--steps-per-epoch 10", 1 / 32, 50, 1000, 1e-4 / 32),
        (
            "graphcore",
            CNN + "  batch_size: 8\n  base_learning_rate: -4\n  learning_rate_schedule: .5,.75",
            *("--steps-per-epoch 10", 1, 50, 1000, 0.01),
        ),
        ("graphcore", BERT, "--select small", 1, 2, 10, 0),
        ("graphcore", BERT, "--select squad --steps-per-epoch 9", 1, 6, 27, 0),
    ],
)
def test_figures(file, show, format, text, flags, peak, warmup, total, floor):
    shown = show(file(text), *flags.split())
    assert (shown["format"], shown["warmup"], shown["total"]) == (format, warmup, total)
    assert [shown["peak"], shown["floor"]] == approx([peak, floor])


def test_each_base_is_found_from_the_file_that_names_it(file, refused):
    file("SOLVER: {BASE_LR: 1, MAX_ITER: 9, STEPS: '(2000,)'}", "bases/root.yaml")
    file("_BASE_: root.yaml\nSOLVER: {MAX_ITER: 3000}", "bases/long.yaml")
    s = lp.load(file("_BASE_: bases/long.yaml\nMODEL: {MASK_ON: true}"))
    assert (s.total, s(1999), s(2000)) == (3000, 1, 0.1)
    lost = file("_BASE_: gone.yaml\nSOLVER: {BASE_LR: 1}")
    assert "--set _BASE_=null" in refused(lost)
    assert lp.load(lost, overrides={"_BASE_": None}).peak == 1


@pytest.mark.parametrize(
    ("text", "select", "flaws"),
    [
        ("SOLVER: {BASE_LR: 1, WARMUP_ITER: 5}", None, ["misspelt SOLVER.WARMUP_ITER"]),
        (
            "SOLVER: {LR_SCHEDULER_NAME: WarmupCosineLR, STEPS: [9], BASE_LR_END: 0}",
            None,
            ["no-effect SOLVER.STEPS"],
        ),
        (NEOX + '"train-iters": 9, "lr-decay-stlye": "cosine"}', None, ["misspelt lr-decay-stlye"]),
        (NEOX + '"train-iters": 9, "lr-decay-style": "cosine", "min-lr": 0}', None, []),
        (TITAN + "[lr_scheduler]\nwarmup_step = 5", None, ["misspelt lr_scheduler.warmup_step"]),
        (TITAN + "warmup_steps = 5\n[lr_scheduler]", None, ["no-effect training.warmup_steps"]),
        (
            OLMO + "scheduler: {name: constant, t_warmup: 5}",
            None,
            ["warmup-ignored scheduler.t_warmup"],
        ),
        (
            FOUNDRY + "scheduler: {name: constant_with_warmup, t_warmup: 5ba, alpha_f: 0.1}",
            None,
            ["no-effect scheduler.alpha_f"],
        ),
        (LITGPT + "train: {epochs: 1, lr_warmup_steps: 5, min_lr: 6.0e-05}", None, []),
        (
            LITGPT + "train: {epochs: 1, lr_warmup_steps: 5, min_lr: 0.1}",
            None,
            ["no-effect train.min_lr"],
        ),
        (TUNE + "lr_sheduler: {num_warmup_steps: 5}", None, ["misspelt lr_sheduler"]),
        (BERT, "small_flat", ["warmup-ignored lr_warmup"]),
        (BERT, "long_wide", ["suspect-merge training_steps"]),
        (BERT, "long_fast", []),
    ],
)
def test_mistakes_are_flagged(file, text, select, flaws):
    notes = read_file(file(text), SourceOptions(select=select, lists_mistakes=True)).notes
    assert [f"{note.kind} {note.key}" for note in notes if isinstance(note, Note)] == flaws


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SOLVER: {BASE_LR: 1, LR_POLICY: cosine, MAX_EPOCH: 9}", "No schedule found"),
        ("SOLVER: {LR_SCHEDULER_NAME: WarmupCosinLR}", "Did you mean 'WarmupCosineLR'"),
        ("SOLVER:\n  STEPS: (1000 * 2,)", "STEPS[0]='1000 * 2' is not a finite number"),
        ('{"train-iters": 9, "pipe-parallel-size": 1}', "optimizer.params.lr is not set"),
        (OLMO + "max_duration: 2 days", "max_duration='2 days' is not a length"),
        (FOUNDRY + "scheduler: {name: mine, t_warmup: 5ba}", "cosine_with_warmup"),
        (TUNE + "lr_scheduler: {_component_: my.decay}", "Looked for get_cosine_schedule"),
        (CNN + "  model: squeezenet", "learning_rate_schedule is not set"),
    ],
)
def test_what_is_not_understood_is_refused(file, refused, text, message):
    assert message in refused(file(text))


def test_the_corpus_agrees_with_its_model_made_labels(corpus, show):
    entries = map(json.loads, (corpus / "manifest.jsonl").read_text().splitlines())
    cases = [
        (entry, label)
        for entry in entries
        if entry["format"] in (*FORMATS, "graphcore")
        for label in (entry["expect"], *entry["expect"].get("also", []))
    ]
    assert len(cases) == 29
    for entry, label in cases:
        select = ["--select", label["select"]] if "select" in label else []
        source = [corpus / entry["file"], *select]
        shown = show(*source)
        assert shown["format"] == entry["format"]
        assert (shown["total"], shown["needs"]) == (label["total_steps"], label["needs"])
        assert [shown["peak"], shown["floor"]] == approx([label["peak"], label["floor"]], rel=1e-5)
        shown = show(*source, "--steps-per-epoch", 100, "--at", 0)
        total = label["total_steps"] or 100 * label["total_epochs"]
        warmup = label.get("warmup_steps", 0) + 100 * label.get("warmup_epochs", 0)
        warmup += int(label.get("warmup_ratio", 0) * total)
        assert (shown["total"], shown["warmup"]) == (total, warmup)
        if "start" in label:  # OLMo's first update is already one step up the warm-up.
            lead = (label["peak"] - label["start"]) / warmup * (entry["format"] == "olmo")
            assert shown["at"]["0"] == approx(label["start"] + lead)
