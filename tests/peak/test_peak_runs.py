"""What `best_peak` makes of runs as trainers and trackers leave them."""

import json
import math
import shlex

import pytest

import lrplan as lp
from lrplan.cli import main
from lrplan.forecast import best_peak
from lrplan.render import valley_chart

RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3)


def valley(lr, best):
    return 1.5 + 0.02 * math.log(lr / best) ** 2


def trainer_run(folder, lr, loss, eval_loss=None, every=10, zero_from=math.inf, batch=8):
    s, history = lp.linear(lr, warmup=50, total=1000), []
    for step in range(every, 1001, every):
        logged = 0.0 if step >= zero_from else loss + 1 / math.sqrt(step)
        history.append({"step": step, "loss": logged, "learning_rate": s(step - 1)})
        if eval_loss and step % 200 == 0:
            history.append({"step": step, "eval_loss": eval_loss})
    state = {"global_step": 1000, "max_steps": 1000, "train_batch_size": batch}
    folder.mkdir(parents=True)
    (folder / "trainer_state.json").write_text(json.dumps({**state, "log_history": history}))
    return folder


def two_sweeps():
    """The second is the better, and its best rate is ten times the first's."""
    for second, best in enumerate((3e-5, 3e-4)):
        for number, lr in enumerate(RATES):
            yield second, number, lr, valley(lr, best) - second / 100


def test_runs_that_overfit_are_compared_by_their_validation_loss(tmp_path):
    for n, lr in enumerate(RATES):
        trainer_run(tmp_path / f"{n}", lr, 1 - n / 10, valley(lr, 1e-4))
    advice = best_peak(tmp_path)
    assert advice.peak == pytest.approx(1e-4, rel=0.15)
    assert "The runs are compared by 'eval_loss'." in advice.notes
    assert best_peak(tmp_path, loss="loss").peak >= 1e-3


def test_losses_of_two_kinds_are_never_mixed(tmp_path):
    for n, lr in enumerate(RATES):
        trainer_run(tmp_path / f"{n}", lr, valley(lr, 1e-4), 9.0 if n > 1 else None)
    assert best_peak(tmp_path).peak == pytest.approx(1e-4, rel=0.15)


@pytest.mark.parametrize("told_by", ["folder", "size", "batch", "adapter"])
def test_two_sweeps_are_not_pooled(tmp_path, told_by):
    for second, number, lr, loss in two_sweeps():
        parents = {"folder": ("lion", "adamw"), "size": ("gpt-124M", "gpt-350M")}
        parent = parents.get(told_by, "12")[second]
        batch = 8 + 8 * second * (told_by == "batch")
        folder = trainer_run(tmp_path / parent / f"{number}", lr, loss, batch=batch)
        if told_by == "adapter":
            modules = ["q_proj", "v_proj"][:: (-1) ** number]
            config = {"r": 8 + 56 * second, "target_modules": modules}
            (folder / "adapter_config.json").write_text(json.dumps(config))
    assert best_peak(tmp_path).peak == pytest.approx(3e-4, rel=0.15)


def test_seeds_are_pooled(tmp_path):
    for second, number, lr, loss in two_sweeps():
        trainer_run(tmp_path / f"seed{second}" / f"{number}", lr, loss)
    advice = best_peak(tmp_path)
    assert not any(run.status == "left out" for run in advice.runs)
    assert any("count as seeds" in note for note in advice.notes)


def test_a_hydra_project_with_two_optimizers_and_a_label_for_each_run(tmp_path):
    for second, number, lr, loss in two_sweeps():
        folder = tmp_path / "multirun" / "2026-01-01" / "10-00-00" / f"{5 * second + number}"
        (trainer_run(folder, lr, loss) / ".hydra").mkdir()
        config = f"optimizer:\n  name: {('lion', 'adamw')[second]}\nexp: e{folder.name}\n"
        (folder / ".hydra" / "config.yaml").write_text(config)
    with pytest.raises(lp.ScheduleError, match=r"differ in 'optimizer\.name'"):
        best_peak(tmp_path)
    advice = best_peak(tmp_path, select={"optimizer.name": "lion"})
    assert advice.peak == pytest.approx(3e-5, rel=0.15)


@pytest.mark.parametrize("column", ["epochs", "num_train_epochs", "rank"])
def test_columns_that_are_settings(column):
    rows = [{"lr": lr, "loss": loss, column: 2 + second} for second, _, lr, loss in two_sweeps()]
    assert best_peak(rows).peak == pytest.approx(3e-4, rel=0.15)


def test_a_loss_of_zero_after_an_overflow_has_diverged(tmp_path):
    for n, lr in enumerate(RATES):
        trainer_run(tmp_path / f"{n}", lr, valley(lr, 1e-3), zero_from=300 if n == 4 else math.inf)
    advice = best_peak(tmp_path)
    assert [run.status for run in advice.runs] == ["finished"] * 4 + ["diverged"]
    assert advice.peak <= 3e-4


def test_a_sparse_log_takes_the_peak_that_its_name_states(tmp_path):
    for lr in RATES:
        trainer_run(tmp_path / f"lr{lr}", lr, valley(lr, 1e-4), every=200)
    assert best_peak(tmp_path).peak == pytest.approx(1e-4, rel=0.08)


def test_the_setting_is_preferred_to_the_rate_that_mlflow_logged_last():
    rows = [
        {"metrics.learning_rate": lr / 99, "params.learning_rate": lr, "loss": valley(lr, 1e-4)}
        for lr in RATES
    ]
    assert best_peak(rows).peak == pytest.approx(1e-4, rel=0.15)


def test_a_size_without_its_unit_is_refused():
    with pytest.raises(lp.ScheduleError, match="7M or 7B"):
        best_peak(params=7, tokens="20B")


def write_log(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]))


def table(**more):
    return [{"lr": lr, "loss": valley(lr, 1e-4), **more} for lr in RATES]


def rates_of(advice):
    return sorted(run.lr for run in advice.runs)


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({}, "pretraining"),
        ({"lora_r": 16}, "finetuning"),
        ({"peft_config": {"r": 8}}, "finetuning"),
        ({"model_name_or_path": "distilgpt2"}, "finetuning"),
        ({"use_lora": False, "lora_r": 16, "model_name_or_path": None}, "pretraining"),
        ({"use_mup": True}, "mup"),
        ({"base_width": 256}, "mup"),
        ({"parametrization": "muP"}, "mup"),
        ({"mup_base_width": 256, "mup_enabled": False}, "pretraining"),
    ],
)
def test_the_kind_is_read_from_the_settings(settings, kind):
    assert best_peak(table(**settings)).kind == kind
    assert best_peak(table(**settings), kind="mup").kind == "mup"


def test_an_unknown_kind_is_refused():
    with pytest.raises(lp.ScheduleError, match="pretraining, finetuning, mup"):
        best_peak(table(), kind="lora")


@pytest.mark.parametrize("below", ["checkpoint-1000", "out/checkpoint-1000"])
def test_a_folder_of_trainer_outputs(tmp_path, capsys, below):
    for name, lr in zip("abcde", RATES, strict=True):
        folder = trainer_run(tmp_path / "runs" / name / below, lr, 1.0, valley(lr, 1e-4))
        (folder / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 8}')
    assert main(["peak", str(tmp_path), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["kind"], found["best_run"]) == ("finetuning", str(tmp_path / "runs" / "c"))
    assert main(["peak", str(tmp_path), "--kind", "mup"]) == 0
    assert "The kind of run is mup. The best run is" in capsys.readouterr().out


def test_runs_too_short_to_log_a_rate_use_the_one_that_they_state(tmp_path):
    for lr in RATES:
        state = {"max_steps": 90, "log_history": [{"step": 90, "eval_loss": valley(lr, 1e-4)}]}
        (folder := tmp_path / f"lr{lr}").mkdir()
        (folder / "trainer_state.json").write_text(json.dumps(state))
    assert best_peak(tmp_path).best_run == str(tmp_path / "lr0.0001")


@pytest.mark.parametrize("state", ["crashed", "Failed", "killed"])
def test_rows_that_crashed_at_a_high_loss_have_diverged(state):
    rows = table(state="finished", steps=1000)
    for lr, loss in ((2e-5, 9.0), (2e-3, 1.7), (3e-3, 9.8), (1e-2, 11.2)):
        rows.append({"lr": lr, "loss": loss, "state": state, "steps": 40})
    advice = best_peak(rows)
    assert [(run.lr, run.status) for run in advice.runs[5:]] == [
        (3e-3, "diverged"),
        (1e-2, "diverged"),
    ]
    assert sum("did not finish" in note for note in advice.notes) == 2


@pytest.mark.parametrize("counter", ["_step", "step", "epoch"])
@pytest.mark.parametrize("ends", [range(996, 1001), range(200, 1001, 200)])
def test_named_runs_whose_steps_rise_are_runs(tmp_path, counter, ends):
    losses = [valley(lr, 1e-4) for lr in RATES]
    write_log(tmp_path / "a.csv", Name="abcde", lr=RATES, loss=losses, **{counter: ends})
    advice = best_peak(tmp_path / "a.csv")
    assert (advice.best_run, advice.bracketed, len(advice.runs)) == ("c", True, 5)


@pytest.mark.parametrize(
    ("recipe", "total", "saved"),
    [
        (lp.linear, 3000, False),
        (lp.linear, 1500, False),
        (lp.cosine, 3000, False),
        (lp.cosine, 1000, True),
    ],
)
def test_sparse_logs_give_the_true_peaks(tmp_path, recipe, total, saved):
    peaks, steps = [1e-3, 3.2e-3, 1.5e-2], range(500, total + 1, 500)
    for name, peak in zip("abc", peaks, strict=True):
        s = recipe(peak, warmup=100, total=total)
        rates = [f"{s(step - 1):.6g}" for step in steps]
        write_log(tmp_path / name / "metrics.csv", step=steps, lr=rates, loss=[2.5] * len(steps))
        if saved:
            (tmp_path / name / "schedule.json").write_text(s.to_json())
    assert rates_of(best_peak(tmp_path)) == peaks


@pytest.mark.parametrize(
    "word", ["AdamW (fused)", "$(echo x)", "Adam(b1=0.9,b2=0.95)", "a,b", "it's", "a\\b"]
)
def test_the_suggested_selection_can_be_pasted(tmp_path, capsys, word):
    (path := tmp_path / "a.json").write_text(json.dumps(table(opt=word) + table(opt="sgd")))
    assert main(["peak", str(path)]) == 2
    suggestion = capsys.readouterr().err.strip().partition("choose one with ")[2]
    assert main(["peak", str(path), "--json", *shlex.split(suggestion[:-1])]) == 0
    assert len(json.loads(capsys.readouterr().out)["runs"]) == 5


@pytest.mark.parametrize("held_in", ["table", "groups", "columns", "config"])
def test_the_advice_is_for_the_rate_that_was_swept(tmp_path, held_in):
    steps, shape = range(10, 1001, 10), lp.cosine(1, warmup=50, total=1000)
    source = [{"lr": 0.02, "adam_lr": lr, "loss": valley(lr, 1e-4)} for lr in RATES]
    for number, row in enumerate(source if held_in != "table" else []):
        muon, adam = ([row[key] * shape(step) for step in steps] for key in ("lr", "adam_lr"))
        columns = {
            "groups": {"lr/group0": muon, "lr/group1": adam},
            "columns": {"muon_lr": muon, "adam_lr": [row["adam_lr"]] * 100},
            "config": {"lr": muon},
        }[held_in]
        folder = tmp_path / f"{number}"
        write_log(folder / "metrics.csv", step=steps, loss=[row["loss"]] * 100, **columns)
        if held_in == "config":
            config = {"muon": {"lr": 0.02}, "adam": {"lr": row["adam_lr"]}}
            (folder / "args.json").write_text(json.dumps(config))
    advice = best_peak(source if held_in == "table" else tmp_path)
    assert rates_of(advice) == list(RATES)
    assert advice.peak == pytest.approx(1e-4, rel=0.15)
    assert any("the rate that was swept" in note for note in advice.notes)


def test_a_grid_of_two_rates_needs_a_choice_and_is_not_pooled():
    rows = [
        {"muon_lr": muon, "adam_lr": lr, "loss": valley(lr, muon) + valley(muon, 3e-4)}
        for muon in RATES
        for lr in RATES
    ]
    with pytest.raises(lp.ScheduleError, match="sweep several rates"):
        best_peak(rows)
    advice = best_peak(rows, rate="adam_lr")
    assert advice.peak == pytest.approx(3e-4, rel=0.15)
    assert "The answer is for muon_lr=0.0003" in advice.notes[0]


def test_one_note_names_the_weight_decay_of_the_answer():
    rows = []
    for tokens, best in ((1e8, 0.4), (4e8, 0.1)):
        for decay in (0.1, 0.4):
            sweep = table(tokens=tokens, weight_decay=decay)
            rows += [row | {"loss": row["loss"] + (decay != best) / 50} for row in sweep]
    for target in (None, "1B"):
        advice = best_peak(rows, tokens=target)
        (note,) = (note for note in advice.notes if "weight_decay=" in note)
        assert "weight_decay=0.1" in note
        assert [run.status for run in advice.runs] == (["finished"] * 5 + ["left out"] * 5) * 2


@pytest.mark.parametrize("held_in", ["tokens", "num_input_tokens_seen", "num_tokens", "plan"])
def test_tokens_are_read_where_the_runs_hold_them(tmp_path, held_in):
    steps = range(10, 1001, 10)
    for number, lr in enumerate(RATES):
        s = lp.cosine(lr, warmup=50).over(lp.Run("8M tokens", batch_size=8, seq_len=1000))
        folder = tmp_path / f"{number}"
        columns = {"lr": [s(step) for step in steps], "loss": [valley(lr, 1e-4)] * 100}
        counted = {} if held_in == "plan" else {held_in: [8000 * step for step in steps]}
        write_log(folder / "metrics.csv", step=steps, **columns, **counted)
        if held_in == "plan":
            (folder / "schedule.json").write_text(s.to_json())
    own = best_peak(tmp_path)
    assert best_peak(tmp_path, tokens="8M").high == own.high
    longer = best_peak(tmp_path, tokens="80M")
    assert longer.batch_size == (8 if held_in == "plan" else None)
    assert longer.high / longer.low > own.high / own.low
    assert longer.peak == best_peak(tmp_path, steps=10_000).peak


def dots_of(advice):
    dots = (each for each in valley_chart(advice).series if each.style == "dots")
    return {x: y for each in dots for x, y in zip(each.x, each.y, strict=True)}


def test_a_run_is_drawn_at_its_own_loss_or_listed_as_off_the_scale():
    losses = {1e-3: 2.35, 2e-3: 2.29, 4e-3: 2.56, 8e-3: 2.73}
    runs = losses | {0.016: 9.8, 0.032: math.nan}
    advice = best_peak([{"lr": lr, "loss": loss} for lr, loss in runs.items()])
    chart = valley_chart(advice)
    assert dots_of(advice) == losses
    assert chart.y.low < 2.29 < 2.73 < chart.y.high
    assert chart.title == "Off the scale: 0.016 (loss 9.8), 0.032 (loss nan)."


def test_unfinished_runs_are_drawn_at_the_loss_that_they_logged(tmp_path):
    steps = range(10, 501, 10)
    for lr in RATES:
        rates = [lp.linear(lr, warmup=50, total=1000)(step) for step in steps]
        write_log(tmp_path / f"{lr}.csv", step=steps, lr=rates, loss=[valley(lr, 1e-4)] * 50)
    advice = best_peak(tmp_path)
    assert dots_of(advice) == pytest.approx({lr: valley(lr, 1e-4) for lr in RATES})
    assert valley_chart(advice).y.label == "loss at 50% of the run"


def test_a_json_table_with_a_comment_and_a_trailing_comma_is_still_a_table(tmp_path):
    rows = [row | {"name": f"r{n}", "step": 990 + n} for n, row in enumerate(table())]
    (path := tmp_path / "a.json").write_text(f"// By hand\n{json.dumps(rows)[:-1]},]")
    assert rates_of(best_peak(path)) == list(RATES)


def test_a_model_card_with_a_base_model_shows_finetuning(tmp_path):
    for n, lr in enumerate(RATES):
        folder = trainer_run(tmp_path / f"{n}", lr, valley(lr, 1e-4))
        (folder / "README.md").write_text("---\nbase_model: distilgpt2\n---\n")
    assert best_peak(tmp_path).kind == "finetuning"


def test_a_crash_without_a_loss_below_a_rate_that_held_is_no_divergence():
    losses = {1e-3: 3.3, 2e-3: float("nan"), 4e-3: 3.2, 8e-3: 3.25, 16e-3: float("nan")}
    rows = [
        {"lr": lr, "loss": loss, "state": "finished" if loss < 9 else "crashed"}
        for lr, loss in losses.items()
    ]
    assert [run.lr for run in best_peak(rows).runs if run.status == "diverged"] == [16e-3]
