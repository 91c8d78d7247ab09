import importlib
import inspect
import json
import sys
import warnings

import keras
import numpy as np
import pytest
from cases import DATA, PLAN, assert_planned, assert_rates, each, recorded, regression, schedule_of
from drop_ins import raising
from edited import EDITED

import lrplan as lp
from lrplan.adapters.keras import OnPlateau, get_schedule, schedule, set_schedule
from lrplan.compat.graphcore import AVAILABLE_SCHEDULERS, get_lr_scheduler

BACKEND = keras.backend.backend()
numpy = keras.ops.convert_to_numpy


def compiled(rate):
    if BACKEND == "tensorflow":
        import tensorflow as tf

        return tf.function(rate)
    if BACKEND == "jax":
        import jax

        return jax.jit(rate)
    return rate


@each(recorded("graphcore"))
def test_recorded(case):
    if "raises" in case:
        with raising(case):
            get_lr_scheduler(case["name"], **case["params"])
        return
    rate = get_lr_scheduler(case["name"], **case["params"])
    assert case["name"] in AVAILABLE_SCHEDULERS
    assert_rates([float(rate(step)) for step in case["steps"][::-10]], case, case["lr"][::-10])
    schedules = keras.optimizers.schedules
    restored = schedules.deserialize(schedules.serialize(rate))
    assert_rates(numpy(compiled(restored)(np.array(case["steps"], "int32"))), case)


@each([case for case in recorded() if "lr" in case and "inputs" not in case][::4])
def test_other_dialects_can_be_traced(case):
    s = schedule_of(case)
    got = numpy(compiled(schedule(s))(np.array(case["steps"], "int32")))
    np.testing.assert_allclose(got, case["lr"], rtol=0, atol=1e-6 * max(case["lr"]))


@pytest.mark.parametrize(
    "text",
    [
        "cosine(1, total=7).repeat(grow=1.5, shrink=0.9)",
        "table([0.1, 0.5, 0.2]).repeat()",
        "cyclic(1, period=1.5 epochs).over(Run(steps_per_epoch=7))",
        "linear(1, warmup=20%).over(Run(900 samples, batch_size=[(0, 7), (9, 30)]))",
        "step(1, every=3, factor=0)",
    ],
)
def test_scalar_steps_of_any_type(text):
    s = lp.parse(text)
    rate = compiled(schedule(text))
    for dtype in ("int32", "int64", "float32"):
        got = [float(rate(keras.ops.convert_to_tensor(n, dtype))) for n in range(0, 40, 3)]
        np.testing.assert_allclose(got, s(range(0, 40, 3)), atol=1e-6)


def test_boundaries_are_exact_as_far_as_the_counter_reaches():
    drop = 2**33 + 1 if BACKEND == "tensorflow" else 2**30 + 1
    rate = schedule(lp.multistep(1, at=[drop], factor=0.5))
    assert [float(rate(drop - 1)), float(rate(drop))] == [1, 0.5]
    long = lp.cosine(1, total=2**32)
    if BACKEND == "tensorflow":
        assert float(schedule(long)(2**31 + 5)) == pytest.approx(0.5)
    else:
        with pytest.raises(lp.ScheduleError, match="int32"):
            schedule(long)


@keras.saving.register_keras_serializable("tests")
class Probe(keras.layers.Layer):
    """Passes its input on, and holds a weight under a unit gradient."""

    def build(self, shape):
        self.weight = self.add_weight(shape=(), initializer="zeros")

    def call(self, x):
        self.add_loss(self.weight * 1.0)
        return x


class Moves(keras.callbacks.Callback):
    def __init__(self):
        self.rates, self.losses = [], []

    def on_epoch_end(self, epoch, logs):
        weight = self.model.layers[-1].weight
        self.rates.append(-float(numpy(weight))), self.losses.append(logs["loss"])
        weight.assign(0.0)


def build(rate, **options):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1), Probe()])
    model.compile(keras.optimizers.SGD(rate, **options), "mse")
    return model


def broken_run(model, folder, batch_size=32):
    moves = Moves()
    model.fit(*regression(), batch_size, epochs=7, verbose=0, callbacks=[moves])
    model.save(folder / "model.keras")
    model = keras.saving.load_model(folder / "model.keras")
    model.fit(*regression(), batch_size, epochs=13, verbose=0, callbacks=[moves])
    assert moves.losses[-1] < moves.losses[0] / 10
    return moves.rates


def test_a_model_trains_on_the_plan_across_a_save_and_load(tmp_path):
    assert_planned(broken_run(build(schedule(PLAN.over(20))), tmp_path))


@pytest.mark.parametrize("given", [{}, {"accumulation": 4}])
def test_under_accumulation_the_schedule_counts_updates(given, tmp_path):
    model = build(schedule(PLAN.over(20), **given), gradient_accumulation_steps=4)
    assert_planned(broken_run(model, tmp_path, batch_size=8))


@keras.saving.register_keras_serializable("tests")
class Wrapper(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, inner, divide_by=1):
        self.inner = inner
        self.divide_by = divide_by

    def __call__(self, step):
        return self.inner(step // self.divide_by)

    def get_config(self):
        inner = keras.optimizers.schedules.serialize(self.inner)
        return {"inner": inner, "divide_by": self.divide_by}

    @classmethod
    def from_config(cls, config):
        return cls(keras.optimizers.schedules.deserialize(config["inner"]), config["divide_by"])


def test_a_wrapped_schedule_is_refused_under_accumulation_only(tmp_path):
    model = build(Wrapper(schedule(PLAN.over(20))), gradient_accumulation_steps=4)
    model.save(tmp_path / "new.keras")
    for each_model in (model, keras.saving.load_model(tmp_path / "new.keras")):
        with pytest.raises(lp.ScheduleError, match=r"accumulation=4\).*accumulation=1"):
            each_model.fit(*regression(), 8, verbose=0)
    assert_planned(broken_run(build(Wrapper(schedule(PLAN.over(20)))), tmp_path))


@pytest.mark.parametrize(("accumulation", "divide_by"), [(4, 1), (1, 4)])
def test_a_wrapped_schedule_counts_updates_once_it_is_told(accumulation, divide_by, tmp_path):
    rate = Wrapper(schedule(PLAN.over(20), accumulation), divide_by)
    assert_planned(broken_run(build(rate, gradient_accumulation_steps=4), tmp_path, batch_size=8))


def test_another_accumulation_and_a_schedule_without_a_peak_are_refused():
    with pytest.raises(lp.ScheduleError, match="accumulates 4 batches"):
        build(schedule(PLAN.over(20), 2), gradient_accumulation_steps=4).fit(*regression(), 8)
    with pytest.raises(lp.ScheduleError, match="replace"):
        schedule("linear(total=4)")


def test_a_model_trains_on_the_drop_in_across_a_save_and_load(tmp_path):
    rate = get_lr_scheduler("stepped", {"boundaries": [2], "values": [0.1, 0.05]}, 32, 5)
    rates = broken_run(build(rate), tmp_path)
    np.testing.assert_allclose(rates, [0.1] * 11 + [0.05] * 9, rtol=1e-6)


class Flat(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        logs["val_loss"] = 1.0


def test_a_plateau_cuts_after_the_warm_up_and_is_saved_with_the_model(tmp_path):
    def fit(model, epochs):
        cuts = OnPlateau(lp.Plateau(factor=0.5, patience=0, floor="20%"))
        model.fit(*regression(), 16, epochs=epochs, verbose=0, callbacks=[moves, Flat(), cuts])

    rate, moves = schedule("constant(0.1, warmup=2)", accumulation=2), Moves()
    fit(model := build(rate, gradient_accumulation_steps=2), 5)
    model.save(tmp_path / "model.keras")
    fit(keras.saving.load_model(tmp_path / "model.keras"), 3)
    np.testing.assert_allclose(moves.rates, [0, 0.05, 0.1, 0.1, 0.05, 0.025, 0.02, 0.02], rtol=1e-6)


def test_a_plateau_that_cannot_work_says_so():
    with pytest.raises(lp.ScheduleError, match="rate comes from"):
        build(0.1).fit(*regression(), verbose=0, callbacks=[OnPlateau(lp.Plateau())])
    model = build(schedule("fairseq.reduce_lr_on_plateau(lr=0.1)"))
    with pytest.raises(lp.ScheduleError, match="Add the callback"):
        model.fit(*regression(), verbose=0)
    model = build(schedule("fairseq.reduce_lr_on_plateau(lr=0.1)"))
    with pytest.raises(lp.ScheduleError, match="monitors 'val_loss'"):
        model.fit(*regression(), verbose=0, callbacks=[OnPlateau()])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_config_still_opens(version):
    config = json.loads((DATA / "stored" / f"keras-v{version}.json").read_text())
    # A line from 1 to 0 over 4 updates of 2 batches, halved by a cut.
    assert float(keras.optimizers.schedules.deserialize(config)(4)) == 0.25


def halving():
    return OnPlateau(lp.Plateau(factor=0.5, patience=0))


def test_a_model_and_weights_of_the_first_release_still_open():
    def moved(model):
        before = numpy(model.weights[0]).item()
        model.fit(
            np.ones((1, 1)), np.full((1, 1), -100.0), verbose=0, callbacks=[Flat(), halving()]
        )
        return before - numpy(model.weights[0]).item()

    # Three updates into a line from 1 to 0 over ten, after two cuts by half.
    model = keras.saving.load_model(DATA / "stored" / "model-v1.keras")
    model.jit_compile = False  # It was saved as True, which costs a minute under torch.
    assert moved(model) == pytest.approx(0.175)
    model.compile(keras.optimizers.SGD(schedule("linear(1, total=10)")), "mae")
    model.optimizer.build(model.trainable_variables)
    model.load_weights(DATA / "stored" / "model-v1.weights.h5")
    with pytest.warns(UserWarning, match="kept no cuts"):
        assert moved(model) == pytest.approx(0.7)


HALVED = [0.1, 0.1, 0.05, 0.025, 0.0125, 0.00625]


@pytest.mark.parametrize("built", [True, False])
def test_weights_hold_the_cuts_where_they_hold_the_step(built, tmp_path):
    old, new, moves = *(build(schedule("constant(0.1)"), momentum=1e-30) for _ in range(2)), Moves()
    old.fit(*regression(), epochs=3, verbose=0, callbacks=[moves, Flat(), halving()])
    old.save_weights(tmp_path / "a.weights.h5")
    if built:
        new.optimizer.build(new.trainable_variables)
    new.load_weights(tmp_path / "a.weights.h5")
    new.fit(*regression(), epochs=3, verbose=0, callbacks=[moves, Flat(), halving()])
    np.testing.assert_allclose(moves.rates, HALVED if built else HALVED[:3] * 2, rtol=1e-6)


@pytest.mark.parametrize("backup_first", [True, False])
def test_backup_and_restore_holds_the_cuts(backup_first, tmp_path):
    class Kill(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            if epoch == 3:
                raise KeyboardInterrupt

    def fit(*more):
        pair = [keras.callbacks.BackupAndRestore(str(tmp_path)), halving()]
        callbacks = [moves, Flat(), *pair[:: 1 if backup_first else -1], *more]
        build(schedule("constant(0.1)")).fit(
            *regression(), epochs=6, verbose=0, callbacks=callbacks
        )

    moves = Moves()
    with pytest.raises(KeyboardInterrupt):
        fit(Kill())
    fit()
    np.testing.assert_allclose(moves.rates, HALVED, rtol=1e-6)


@pytest.fixture
def import_without(monkeypatch):
    """Import the adapter anew, while Keras lacks a module or a name in one."""

    def load(path, name=None):
        saving = importlib.import_module("keras.src.saving.saving_lib")
        monkeypatch.setattr(saving, "get_attr_skipset", saving.get_attr_skipset)
        registered = keras.saving.get_custom_objects()
        monkeypatch.setitem(registered, "lrplan>Schedule", registered["lrplan>Schedule"])
        monkeypatch.setattr(lp.adapters, "keras", lp.adapters.keras)
        for module in ("lrplan.adapters.keras", "lrplan.adapters.keras._private"):
            monkeypatch.delitem(sys.modules, module)
        with monkeypatch.context() as patch:  # Keras itself still needs them afterwards.
            if name:
                patch.delattr(f"{path}.{name}")
            else:
                patch.setitem(sys.modules, path, None)
            return importlib.import_module("lrplan.adapters.keras")

    return load


@pytest.mark.parametrize(
    "missing",
    [
        ["keras.src.saving.keras_saveable"],
        ["keras.src.saving.keras_saveable", "KerasSaveable"],
        ["keras.src.saving.keras_saveable.KerasSaveable", "_obj_type"],
        ["keras.src.saving.saving_lib"],
        ["keras.src.saving.saving_lib", "get_attr_skipset"],
    ],
    ids=".".join,
)
def test_without_a_name_for_saving_schedules_work_and_a_plateau_warns(
    missing, import_without, tmp_path
):
    def fit(model):
        cuts = adapter.OnPlateau(lp.Plateau(factor=0.5, patience=0))
        with pytest.warns(UserWarning, match="Resume from a whole model"):
            model.fit(*regression(), epochs=3, verbose=0, callbacks=[moves, Flat(), cuts])

    adapter = import_without(*missing)
    assert_planned(broken_run(build(adapter.schedule(PLAN.over(20))), tmp_path))
    moves = Moves()
    fit(model := build(adapter.schedule("constant(0.1)")))
    model.save(tmp_path / "cut.keras")
    fit(keras.saving.load_model(tmp_path / "cut.keras"))
    np.testing.assert_allclose(moves.rates, HALVED, rtol=1e-6)


def test_without_the_optimizers_private_rate_a_plateau_is_refused():
    model = build(schedule("constant(0.1)"))
    del model.optimizer._learning_rate
    (callback := halving()).set_model(model)
    with pytest.raises(lp.ScheduleError, match=r"has no Optimizer\._learning_rate"):
        callback.on_train_begin()


def renamed(function, **changes):
    return function.__code__.replace(**changes)


def test_without_load_state_loading_cuts_warns(monkeypatch, tmp_path):
    old, new = (build(schedule("constant(0.1)")) for _ in range(2))
    moves = Moves()
    old.fit(*regression(), epochs=3, verbose=0, callbacks=[moves, Flat(), halving()])
    old.save_weights(tmp_path / "a.weights.h5")
    load = importlib.import_module("keras.src.saving.saving_lib")._load_state
    monkeypatch.setattr(load, "__code__", renamed(load, co_name="other"))
    new.optimizer.build(new.trainable_variables)
    with pytest.warns(UserWarning, match="has no _load_state"):
        new.load_weights(tmp_path / "a.weights.h5")
    new.fit(*regression(), epochs=3, verbose=0, callbacks=[moves, Flat(), halving()])
    np.testing.assert_allclose(moves.rates, HALVED, rtol=1e-6)


def test_without_the_callbacks_of_fit_a_plateau_warns(monkeypatch):
    model = build(schedule("constant(0.1)"))
    fit = inspect.unwrap(type(model).fit)
    names = ["other" if name == "callbacks" else name for name in fit.__code__.co_varnames]
    monkeypatch.setattr(fit, "__code__", renamed(fit, co_varnames=tuple(names)))
    moves = Moves()
    with pytest.warns(UserWarning, match="List OnPlateau before"):
        model.fit(*regression(), epochs=3, verbose=0, other=[moves, Flat(), halving()])
    np.testing.assert_allclose(moves.rates, HALVED[:3], rtol=1e-6)


def test_this_keras_has_every_private_name(tmp_path):
    model = build(schedule("constant(0.1)"))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Keras .* has no")
        model.fit(*regression(), verbose=0, callbacks=[Flat(), halving()])
        model.save_weights(tmp_path / "a.weights.h5")
        model.load_weights(tmp_path / "a.weights.h5")


def fit_for(model, updates, *callbacks):
    """Return the rates that were applied."""
    moves = Moves()
    model.fit(*regression(), 32, epochs=updates, verbose=0, callbacks=[moves, *callbacks])
    return moves.rates


def assign(model, s):
    model.optimizer.learning_rate = schedule(s)


class Replace(keras.callbacks.Callback):
    def __init__(self, replace, epoch, s):
        self.replace, self.epoch, self.s = replace, epoch, s

    def on_epoch_end(self, epoch, logs):
        if epoch == self.epoch:
            self.replace(self.model, self.s)


@pytest.mark.parametrize("replace", [set_schedule, assign])
@pytest.mark.parametrize("scaled", [False, True])
def test_a_schedule_that_is_replaced_between_fits_trains(replace, scaled):
    model = build(schedule("linear(0.1, total=10)"))
    if scaled:
        model.compile(keras.optimizers.LossScaleOptimizer(model.optimizer), "mse")
    rates = fit_for(model, 2)
    old_step = model.train_function  # While it lives, JAX keeps its trace.
    replace(model, "linear(0.01, total=10)")
    rates += fit_for(model, 2)
    del old_step
    np.testing.assert_allclose(rates, [0.1, 0.09, 0.008, 0.007], rtol=1e-6)
    assert get_schedule(model) == lp.linear(0.01, total=10)


@pytest.mark.parametrize("old", [0.1, keras.optimizers.schedules.ExponentialDecay(0.1, 1, 1.0)])
def test_set_schedule_takes_over_from_any_rate(old):
    rates = fit_for(model := build(old), 2)
    set_schedule(model, "linear(0.01, total=10)")
    np.testing.assert_allclose(rates + fit_for(model, 1), [0.1, 0.1, 0.008], rtol=1e-6)


@pytest.mark.parametrize("replace", [set_schedule, assign])
def test_a_callback_replaces_the_schedule_and_the_plateau_goes_on(replace):
    edit = Replace(replace, 1, "constant(0.04)")
    rates = fit_for(build(schedule("constant(0.1)")), 4, Flat(), halving(), edit)
    np.testing.assert_allclose(rates, [0.1, 0.1, 0.02, 0.01], rtol=1e-6)


def test_set_schedule_keeps_the_cuts_between_fits():
    fit_for(model := build(schedule("constant(0.1)")), 2, Flat(), halving())
    set_schedule(model, "constant(0.04)")
    np.testing.assert_allclose(fit_for(model, 1), [0.02], rtol=1e-6)


def test_a_cut_applies_while_something_holds_the_old_training_step():
    held = []
    hold = Replace(lambda model, _: held.append(model.train_function), 0, None)
    rates = fit_for(build(schedule("constant(0.1)")), 3, Flat(), halving(), hold)
    np.testing.assert_allclose(rates, [0.1, 0.1, 0.05], rtol=1e-6)


def test_a_model_without_a_schedule_is_named():
    with pytest.raises(lp.ScheduleError, match=r"model\.compile"):
        set_schedule(keras.Sequential(), "constant(1)")
    with pytest.raises(lp.ScheduleError, match="takes a Keras model, not SGD"):
        set_schedule(keras.optimizers.SGD(), "constant(1)")
    with pytest.raises(lp.ScheduleError, match="rate comes from"):
        get_schedule(build(0.1))


@pytest.mark.parametrize("s", EDITED.values(), ids=EDITED)
def test_edits_have_the_same_rates_in_the_graph(s):
    schedules = keras.optimizers.schedules
    rate = schedules.deserialize(schedules.serialize(schedule(s)))
    steps = range(s.total + 3)
    rates = numpy(compiled(rate)(np.array(steps, "int32")))
    np.testing.assert_allclose(rates, [s(step) for step in steps], rtol=0, atol=1e-6)


def test_a_loaded_model_resumes_at_twice_the_batch_and_keeps_its_edit(tmp_path):
    def plan(batch):
        return lp.linear(0.08, total="800 tokens").over(lp.Run(batch_size=f"{batch} tokens"))

    rates = fit_for(model := build(schedule(plan(100).scale(at=2, by=0.5))), 4)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    set_schedule(model, plan(200).resume(get_schedule(model), at=int(model.optimizer.iterations)))
    expected = [0.08, 0.07, 0.03, 0.025, 0.02, 0.01, 0]
    np.testing.assert_allclose(rates + fit_for(model, 3), expected, atol=1e-7)
