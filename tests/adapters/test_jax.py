import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from edited import EDITED

import lrplan as lp
from lrplan.adapters.jax import schedule


def test_optax_applies_the_plan():
    s = lp.wsd(0.1, warmup=3, total=20)
    optimizer, applied = optax.sgd(schedule(str(s))), []
    state = optimizer.init(jnp.zeros(()))
    for _ in range(22):
        update, state = jax.jit(optimizer.update)(jnp.ones(()), state)
        applied.append(-update)
    np.testing.assert_allclose(applied, s.values(22), atol=1e-7)


@pytest.mark.parametrize("total", [1000, 3000, 2**25 + 1])
def test_a_fractional_power_ends_on_its_floor_and_not_on_nan(total):
    with jax.debug_nans():
        rates = jax.jit(schedule(lp.polynomial(1, power=0.9, total=total)))(
            jnp.array([-1, 0, 1]) + total
        )
    assert rates.tolist() == [pytest.approx(total**-0.9, rel=1e-5), 0, 0]


def test_a_factor_of_zero_spares_the_first_stair():
    rates = jax.jit(schedule(lp.step(1, every=2, factor=0)))(jnp.arange(5))
    assert rates.tolist() == [1, 1, 0, 0, 0]


def test_a_constant_has_the_shape_and_type_of_any_other():
    rates = jax.vmap(schedule(lp.constant(1)))(jnp.arange(3))
    assert (rates.shape, rates.dtype) == ((3,), jnp.float32)


def test_a_run_beyond_int32_needs_an_int64_counter():
    s = lp.cosine(1, total=2**32)
    with pytest.raises(lp.ScheduleError, match="int32"):
        schedule(s)
    with pytest.raises(lp.ScheduleError, match="int32"):
        schedule(lp.inverse_sqrt(1))(2**31 + 5)
    with jax.enable_x64():
        assert jax.jit(schedule(s))(jnp.int64(2**31 + 5)) == pytest.approx(0.5)
        with pytest.raises(lp.ScheduleError, match="int32"):
            schedule(s)(jnp.int32(5))


def test_tracing_a_bare_schedule_names_the_adapter():
    with pytest.raises(lp.ScheduleError, match=r"lrplan\.adapters\.jax\.schedule"):
        jax.jit(lambda n: lp.constant(1)(n))(0)


def test_plateau_cuts_are_not_dropped_silently():
    with pytest.raises(lp.ScheduleError, match="Pass plateau="):
        schedule("fairseq.reduce_lr_on_plateau(lr=1)")
    with pytest.raises(lp.ScheduleError, match="no place for"):
        schedule(s := lp.parse("transformers.greedy(lr=1)"), plateau=s.plateau)


def test_there_is_no_rate_for_a_relative_schedule_to_multiply():
    with pytest.raises(lp.ScheduleError, match=r"replace\(peak="):
        schedule("linear(total=4)")


def moves(optimizer, updates, state=None, after=lambda state: state):
    state, update, seen = state or optimizer.init(np.float32(0)), jax.jit(optimizer.update), []
    for _ in range(updates):
        move, state = update(np.float32(1), state)
        seen.append(-float(move))
        state = after(state)
    return seen, state


def test_inject_hyperparams_reports_the_rate_used_and_multi_steps_counts_updates():
    optimizer = optax.inject_hyperparams(optax.sgd)(schedule("linear(1, total=4)"))
    seen, state = moves(optimizer, 3)
    assert (seen, state.hyperparams["learning_rate"]) == ([1, 0.75, 0.5], 0.5)
    assert moves(optax.MultiSteps(optimizer, 2), 6)[0] == [0, 1, 0, 0.75, 0, 0.5]


def test_a_plateau_cuts_after_the_warm_up_and_lives_in_the_optimizers_state():
    def build():
        plateau = lp.Plateau(factor=0.5, patience=0, floor="20%")
        rate = schedule("constant(1, warmup=2)", plateau=plateau)
        return rate, optax.MultiSteps(optax.inject_hyperparams(optax.sgd)(rate), 1)

    rate, optimizer = build()
    seen, state = moves(optimizer, 5, after=lambda state: rate.observe(state, 3.0))
    rate, optimizer = build()
    layout = jax.tree.structure(optimizer.init(np.float32(0)))
    state = jax.tree.unflatten(layout, [np.asarray(leaf) for leaf in jax.tree.leaves(state)])
    seen += moves(optimizer, 3, state, lambda state: rate.observe(state, 3.0))[0]
    assert seen == pytest.approx([0, 0.5, 1, 1, 0.5, 0.25, 0.2, 0.2])


def test_a_plateau_outside_inject_hyperparams_is_refused():
    rate = schedule("constant(1)", plateau=lp.Plateau())
    with pytest.raises(lp.ScheduleError, match="inject_hyperparams"):
        moves(optax.sgd(rate), 1)
    with pytest.raises(lp.ScheduleError, match="0 plateaus"):
        rate.observe(optax.sgd(rate).init(0.0), 1.0)


@pytest.mark.parametrize("s", EDITED.values(), ids=EDITED)
def test_edits_have_the_same_rates_under_jit(s):
    steps = range(s.total + 3)
    rates = jax.jit(schedule(lp.from_json(s.to_json())))(jnp.array(steps))
    np.testing.assert_allclose(rates, [s(step) for step in steps], rtol=0, atol=1e-6)
