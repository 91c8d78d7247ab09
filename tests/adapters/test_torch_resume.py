import json
import pickle

import pytest
import resume_matrix
import torch
import torch.distributed.checkpoint as dcp
from cases import DATA
from pytest import approx
from torch_helpers import ORDERS, applied, first, resumed, sgd, through_disk, weight

import lrplan as lp
from lrplan.adapters.torch import Scheduler

PLAN = lp.cosine(0.1, warmup=5, total=40)


def saved_at(step, s, **options):
    optimizer = sgd()
    scheduler = Scheduler(optimizer, s, **options)
    scheduler.seek(step)
    return through_disk(optimizer, scheduler)


def resume(saved, s, order=ORDERS[0], **options):
    return resumed(saved, order, sgd(), lambda optimizer: Scheduler(optimizer, s, **options))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("stop", [0, 3, 5, 24])
@pytest.mark.parametrize("kind", [float, torch.tensor])
def test_a_resume_is_exact_in_any_order(order, stop, kind):
    def optimizer():
        return sgd(kind(0.2), kind(0.05), weight_decay=0.1)

    def build(optimizer):
        return Scheduler(
            optimizer, PLAN, weight_decay=lp.ramp(0, 0.4), plateau=lp.Plateau(patience=4)
        )

    def train(optimizer, scheduler, updates):
        for _ in range(updates):
            yield optimizer.param_groups[1]["weight_decay"], *applied(optimizer, scheduler, 1)
            scheduler.observe(1.0)

    whole, broken = build(optimizer()), build(optimizer())
    history = [*train(broken.optimizer, broken, stop)]
    again = resumed(through_disk(broken.optimizer, broken), order, optimizer(), build)
    assert [*history, *train(*again, 45 - stop)] == [*train(whole.optimizer, whole, 45)]
    assert whole.plateau.scale < 1


@pytest.mark.parametrize("added_before_loading", [True, False])
def test_a_group_added_mid_run_keeps_its_ratio(added_before_loading):
    before, after = (Scheduler(sgd(0.5), lp.constant(1)) for _ in range(2))
    before.optimizer.add_param_group({"params": [weight()], "lr": 1.0})
    actions = [
        lambda: after.load_state_dict(before.state_dict()),
        lambda: after.optimizer.add_param_group({"params": [weight()], "lr": 1.0}),
    ]
    for action in actions[:: -1 if added_before_loading else 1]:
        action()
    assert applied(after.optimizer, after, 1) == [[1, 2]]


def test_another_past_is_an_error_that_names_the_step_and_the_choices():
    with pytest.raises(
        lp.ScheduleError, match=r"differ at step 1: 0.02 then, 0.002 now.*on_change"
    ):
        resume(saved_at(20, PLAN), lp.cosine(0.01, warmup=5, total=40))
    with pytest.raises(lp.ScheduleError, match="differ at step 6"):
        resume(saved_at(20, PLAN), lp.cosine(0.1, warmup=5, total=80))


def test_the_first_difference_is_found_in_a_long_run():
    saved = saved_at(10**9, lp.multistep(1, at=[123_456_789, 123_456_790], factor=0.5))
    with pytest.raises(lp.ScheduleError, match="differ at step 123456789:"):
        resume(saved, lp.multistep(1, at=[123_456_790] * 2, factor=0.5))


@pytest.mark.parametrize(("choice", "rate"), [("saved", 1), ("new", 2)])
def test_the_choices(choice, rate):
    pair = resume(saved_at(5, lp.constant(1)), lp.constant(2), on_change=choice)
    assert first(applied(*pair, 1)) == [rate]


@pytest.mark.parametrize("order", ORDERS)
def test_another_future_is_taken_up(order):
    saved = saved_at(10, lp.multistep(1, at=10))
    assert first(applied(*resume(saved, lp.multistep(1, at=11), order), 2)) == [1, 0.1]


@pytest.mark.parametrize(
    ("length", "facts"),
    [
        ("64k tokens", lambda size: {"seq_len": 10}),
        ("8 epochs", lambda size: {"steps_per_epoch": 800 // size}),
    ],
)
def test_lengths_keep_their_meaning_when_the_batch_size_changes(length, facts):
    def plan(size):
        return lp.cosine(1, warmup="25%").over(lp.Run(length, batch_size=size, **facts(size)))

    pair, seen = resume(saved_at(0, plan(8)), plan(8)), 0
    for size in (8, 16, 16, 8, 32):
        pair = resume(through_disk(*pair), plan(size))
        samples = range(seen, seen := seen + 80 * size, size)
        assert first(applied(*pair, 80)) == approx([plan(1)(n) for n in samples], abs=1e-12)
    assert json.loads(pair[1].state_dict()["lrplan"])["position"]["samples"] == seen == 6400


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "not the JSON"),
        (lambda text: None, "not the state"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "Upgrade"),
        (lambda text: text.replace('"updates": 20', '"updates": -3'), "damaged"),
        (lambda text: text.replace('"ratio": 1.0', '"ratio": NaN'), "ratio"),
        (lambda text: text.replace('"lr"', '"lr[0]"'), "scheduled lr"),
        (lambda text: text.replace('"plateau": null', '"plateau": {"scale": 0.1}'), "plateau cuts"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(damage, message):
    optimizer, scheduler = resume(saved_at(2, PLAN), PLAN)
    before = scheduler.state_dict()
    with pytest.raises(lp.ScheduleError, match=message):
        scheduler.load_state_dict({"lrplan": damage(saved_at(20, PLAN)[1]["lrplan"])})
    assert scheduler.state_dict() == before
    assert first(applied(optimizer, scheduler, 1)) == [PLAN(2)]


def test_missing_groups_are_refused():
    with pytest.raises(lp.ScheduleError, match="2 parameter groups"):
        Scheduler(sgd(), PLAN).load_state_dict(Scheduler(sgd(1.0, 1.0), PLAN).state_dict())


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_the_state_survives_distributed_checkpoint(tmp_path):
    dcp.save({"scheduler": resume(saved_at(20, PLAN), PLAN)[1]}, checkpoint_id=tmp_path)
    fresh = Scheduler(sgd(), PLAN)
    dcp.load({"scheduler": fresh}, checkpoint_id=tmp_path)
    assert first(applied(fresh.optimizer, fresh, 1)) == [PLAN(20)]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_state_still_opens(version):
    s = lp.linear(1.0).over(lp.Run("800 tokens", batch_size=2, seq_len=4))
    optimizer = sgd(7.0, 7.0 if version == 1 else 1.75, momentum=0.9)
    scheduler = Scheduler(optimizer, s, momentum=lp.ramp(0, 0.8), plateau=lp.Plateau(factor=0.5))
    scheduler.load_state_dict(json.loads((DATA / "stored" / f"state-v{version}.json").read_text()))
    # Saved at step 50 of 100, after one cut, with the second group at a quarter of the first.
    assert [(g["lr"], g["momentum"]) for g in optimizer.param_groups] == [
        (0.25, 0.4),
        (0.0625, 0.4),
    ]


def test_the_resume_matrix():
    ours, theirs = zip(*resume_matrix.matrix().values(), strict=True)
    assert ours == (0, 0, 0, 0)
    assert theirs[0] == 0 < theirs[2]  # torch is exact in its documented order.


# These were saved one step into a cooldown of 4, from step 50 of a line from 1 to 0
# over 100 updates, after a cut by half. The second group is at a quarter of the first.
COOLING = [[0.1875, 0.046875], [0.125, 0.03125], [0.0625, 0.015625], [0, 0]]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("pickled_again", [False, True])
def test_a_stored_pickle_of_a_scheduler_trains_on_and_saves(version, pickled_again):
    scheduler = pickle.loads((DATA / "stored" / f"scheduler-v{version}.pickle").read_bytes())
    if pickled_again:
        pickled = pickle.dumps(scheduler)
        assert b'"format": "lrplan.state"' in pickled
        assert b"._state" not in pickled
        scheduler = pickle.loads(pickled)
    scheduler.cooldown(over=4)  # As a requeued script would.
    scheduler.load_state_dict(scheduler.state_dict())
    assert applied(scheduler.optimizer, scheduler, 4) == COOLING
    assert scheduler.optimizer.param_groups[0]["dampening"] == approx(0.44)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint_of_the_first_release_opens():
    optimizer, options = sgd(1.0, 0.25), {"dampening": lp.ramp(0, 0.8), "plateau": lp.Plateau()}
    scheduler = Scheduler(optimizer, "linear(1, total=100)", **options)
    parts = {"scheduler": scheduler, "optimizer": optimizer.state_dict()}
    dcp.load(parts, checkpoint_id=DATA / "stored" / "distributed-v1")
    optimizer.load_state_dict(parts["optimizer"])
    scheduler.cooldown(over=4)
    assert applied(optimizer, scheduler, 4) == COOLING


def restored_alone(kind, order, updates=50, **options):
    """Train, and give a new scheduler whose optimizer alone has been restored."""
    old, new = (kind([weight()], lr=0.1, **options) for _ in range(2))
    applied(old, Scheduler(old, "linear(warmup=10, total=110)"), updates)
    order = order.removesuffix(" scheduler")
    return resumed(
        through_disk(old), order, new, lambda o: Scheduler(o, "linear(warmup=10, total=110)")
    )


@pytest.mark.parametrize("order", ["build optimizer", "optimizer build"])
@pytest.mark.parametrize(
    ("kind", "options", "call"),
    [
        (torch.optim.Adam, {}, r"seek\(50\)"),
        (torch.optim.SGD, {}, r"seek\(updates_done\)"),
        (torch.optim.SGD, {"momentum": 1e-30}, r"seek\(updates_done\)"),
    ],
)
def test_restoring_only_the_optimizer_is_refused_until_the_step_is_given(
    kind, options, call, order
):
    optimizer, scheduler = restored_alone(kind, order, **options)
    with pytest.raises(lp.ScheduleError, match=call):
        applied(optimizer, scheduler, 1)
    scheduler.seek(50)
    assert first(applied(optimizer, scheduler, 1)) == approx([0.06])

    optimizer, scheduler = restored_alone(kind, order, **options)
    for _ in range(50):
        scheduler.step()
    assert first(applied(optimizer, scheduler, 1)) == approx([0.06])
    assert first(applied(*restored_alone(kind, order, 0, **options), 2)) == approx([0, 0.01])


@pytest.mark.parametrize("scheduled", [False, True])
def test_a_second_stage_on_the_same_optimizer_starts_at_0_and_at_the_rate_set_for_it(scheduled):
    optimizer = torch.optim.Adam([weight()], lr=0.1)
    old = Scheduler(optimizer, "linear(total=9)") if scheduled else Scheduler(sgd(), PLAN)
    applied(optimizer, old, 9)
    del old
    optimizer.param_groups[0]["lr"] = 0.5
    assert first(applied(optimizer, Scheduler(optimizer, "linear(total=2)"), 2)) == approx(
        [0.5, 0.25]
    )


@pytest.mark.parametrize("order", ["build optimizer scheduler", "build scheduler optimizer"])
@pytest.mark.parametrize("text", ["constant(1e-3, total=14)", "constant(total=14)"])
@pytest.mark.parametrize(
    ("on_change", "rates"),
    [("saved", [1e-3] * 3), ("new", [1e-4] * 3), ("continue", [1e-3, 5.5e-4, 1e-4])],
)
def test_on_change_decides_about_other_rates_of_the_groups(on_change, rates, text, order):
    old = Scheduler(sgd(1e-3, 1e-3), text)
    old.seek(10)

    def again(scheduler, choice):
        saved = through_disk(scheduler.optimizer, scheduler)
        return resumed(
            saved, order, sgd(1e-3, 1e-4), lambda o: Scheduler(o, text, on_change=choice)
        )

    with pytest.raises(
        lp.ScheduleError, match=r"peaking at 1e-3, 1e-3, but .* 1e-3, 1e-4.*on_change"
    ):
        again(old, "error")
    moves = applied(*(pair := again(old, on_change)), 1)
    moves += applied(*again(pair[1], "saved" if on_change == "saved" else "error"), 4)
    assert [second for _, second in moves[::2]] == approx(rates)


@pytest.mark.parametrize("texts", [("linear(0.4)", "linear()"), ("linear()", "linear(0.4)")])
def test_the_same_rates_resume_whether_they_are_written_with_a_peak_or_without(texts):
    old, new = (Scheduler(sgd(0.4, 0.1), lp.parse(text).over(10)) for text in texts)
    old.seek(5), old.cooldown(over=2)
    new.load_state_dict(old.state_dict())
    assert applied(new.optimizer, new, 2) == [approx([0.2, 0.05]), approx([0.1, 0.025])]


@pytest.mark.parametrize("order", ORDERS)
def test_a_default_rate_stays_a_placeholder_after_a_resume(order):
    def build(optimizer):
        return Scheduler(optimizer, "constant(2e-5)")

    applied(old := torch.optim.AdamW([weight()]), scheduler := build(old), 2)
    pair = resumed(through_disk(old, scheduler), order, torch.optim.AdamW([weight()]), build)
    for added in ({}, {"lr": 2e-6}):
        pair[0].add_param_group({"params": [weight()], **added})
    assert applied(*pair, 1) == [approx([2e-5, 2e-5, 2e-6])]


def test_an_optimizer_that_is_loaded_first_does_not_hide_the_scripts_rate():
    def trained(*rates):
        applied(optimizer := sgd(*rates, momentum=1e-30), Scheduler(sgd(), PLAN), 1)
        return optimizer.state_dict()

    def loaded(state, *rates):
        (optimizer := sgd(*rates, lr=rates[0])).load_state_dict(state)
        return optimizer

    by_hand = Scheduler(optimizer := loaded(trained(0.05), 0.1), "linear(total=100)")
    with pytest.raises(lp.ScheduleError, match=r"have decayed.*initial_lr"):
        by_hand.seek(51)
    optimizer.param_groups[0]["initial_lr"] = 0.1
    (by_hand := Scheduler(optimizer, "linear(total=100)")).seek(51)
    assert first(applied(optimizer, by_hand, 1)) == approx([0.049])
    changed = Scheduler(loaded(optimizer.state_dict(), 0.01), "linear(total=100)")
    with pytest.raises(lp.ScheduleError, match="on_change"):
        changed.load_state_dict(by_hand.state_dict())
    with pytest.raises(lp.ScheduleError, match="have decayed"):
        Scheduler(loaded(trained(0.05, 0.5), 0.1, 1.0), "linear(total=100)").seek(51)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.Adam])
def test_a_distributed_checkpoint_loads_the_optimizer_before_the_scheduler_is_built(kind, tmp_path):
    from torch.distributed.checkpoint.state_dict import (
        get_optimizer_state_dict,
        set_optimizer_state_dict,
    )

    def build():
        model = torch.nn.ParameterList([weight()])
        return model, kind(model.parameters(), lr=0.1)

    model, optimizer = build()
    applied(optimizer, old := Scheduler(optimizer, "linear(total=100)"), 50)
    dcp.save({"optimizer": get_optimizer_state_dict(model, optimizer)}, checkpoint_id=tmp_path)
    model, optimizer = build()
    dcp.load(
        parts := {"optimizer": get_optimizer_state_dict(model, optimizer)}, checkpoint_id=tmp_path
    )
    set_optimizer_state_dict(model, optimizer, parts["optimizer"])
    scheduler = Scheduler(optimizer, "linear(total=100)")
    with pytest.raises(lp.ScheduleError, match="have decayed"):
        scheduler.seek(50)
    scheduler.load_state_dict(old.state_dict())
    assert first(applied(optimizer, scheduler, 2)) == approx([0.05, 0.049])


@pytest.mark.parametrize("order", ["build optimizer", "optimizer build"])
def test_plain_sgd_that_is_restored_alone_in_a_stable_phase(order):
    applied(old := sgd(0.1), Scheduler(old, "wsd(total=100)"), 40)
    pair = resumed(through_disk(old), order, sgd(0.1), lambda o: Scheduler(o, "wsd(total=100)"))
    with pytest.raises(lp.ScheduleError, match=r"seek\(updates_done\)"):
        applied(*pair, 1)
    pair[1].seek(40)
    assert first(applied(*pair, 60))[-1] == approx(0.005)


def test_plain_sgd_that_loads_its_own_state_is_not_restored():
    scheduler = Scheduler(optimizer := sgd(0.1), "wsd(total=100)")
    optimizer.load_state_dict(optimizer.state_dict())  # As `accelerator.prepare` does.
    assert first(applied(optimizer, scheduler, 1)) == [0.1]


@pytest.mark.parametrize("order", ORDERS[:3])
def test_a_stored_state_from_after_a_hand_over_leaves_the_rate_to_the_other_scheduler(order):
    old = sgd(0.25)
    old.param_groups[0]["initial_lr"] = 1.0
    state = json.loads((DATA / "stored" / "handed-over-state-v2.json").read_text())
    if order.startswith("optimizer"):  # Building writes step 0, and this state has no rate.
        order += " optimizer"
    pair = resumed(
        [old.state_dict(), state], order, sgd(), lambda o: Scheduler(o, "constant(warmup=2)")
    )
    assert first(applied(*pair, 2)) == [0.25, 0.25]


@pytest.mark.parametrize("seq_len", [None, 4000])
def test_a_batch_size_in_tokens_may_change_at_a_resume(seq_len):
    def built(size):
        run = lp.Run("100M tokens", batch_size=size, seq_len=seq_len)
        return Scheduler(sgd(), lp.linear(1).over(run))

    (before := built("1M tokens")).seek(40)
    (after := built("4M tokens")).load_state_dict(before.state_dict())
    assert (after.schedule.total, after.schedule(45)) == (55, pytest.approx(0.4))
