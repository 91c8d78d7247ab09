import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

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
    with pytest.warns(UserWarning, match="plateau"):
        schedule("fairseq.reduce_lr_on_plateau(lr=1)")
