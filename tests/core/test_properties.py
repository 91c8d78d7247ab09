import pickle
from fractions import Fraction

import jax
import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

import lrplan as lp
from lrplan.adapters.jax import schedule as traced


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def call(name, *args, **keywords):
    def write(args, options):
        return f"{name}({', '.join([*map(str, args), *(f'{k}={v}' for k, v in options.items())])})"

    required = {key[:-1]: value for key, value in keywords.items() if key.endswith("_")}
    optional = {key: value for key, value in keywords.items() if not key.endswith("_")}
    return st.builds(write, st.tuples(*args), st.fixed_dictionaries(required, optional=optional))


pick = st.sampled_from
rate = st.floats(1e-6, 10)
level = pick(["1%", "10%", "33.3%"])
factor = pick([0, 0.1, 0.5, 0.9, 0.999999, 1])
shape = pick(["linear", "cosine", "1-sqrt", "exponential"])
short = st.integers(1, 40) | pick(["3%", "12.5%", "0.37 epochs", "1234 samples", "77k tokens"])
total = st.integers(200, 5000) | pick([2**24 + 7, 10**8 + 1, "40%", "9.7 epochs"])
common = {"warmup": short, "start": level, "floor": level, "total": total}
recipes = st.one_of(
    call("constant", rate, warmup=short, total=total),
    call("linear", rate, **common),
    call("cosine", rate, **common),
    call("polynomial", rate, power=pick([0.3, 0.9, 2, 5]), **common),
    call("wsd", rate, decay=short, shape=shape, **common),
    call("step", rate, every_=short, factor=factor, **common),
    call("exponential", rate, factor_=factor, every=short, **common),
    call("multistep", rate, at_=st.lists(short | total, max_size=3), factor=factor, **common),
    call("inverse_sqrt", rate, timescale=short, **common),
    call("one_cycle", rate, rise=short, floor=level, shape=shape, total=total),
    call("cyclic", rate, period_=short | total, floor=level, shrink=factor, shape=shape),
    call("piecewise", st.dictionaries(short | total, rate, min_size=1, max_size=4), shape=shape),
    call("table", st.lists(rate, min_size=1, max_size=5)),
)


def combined(inner):
    methods = st.one_of(
        call("warmup", short, mode=pick(["shift", "overlay", "mask"])),
        call("staircase", short),
        call("clip", low=level, high=pick(["50%", "90%"])),
        call("repeat", times=st.integers(1, 4), grow=pick([1, 1.5, 2, 3]), shrink=factor),
    )
    return st.one_of(
        st.builds("({}).{}".format, inner, methods),
        st.builds("{} * {}".format, inner, inner | rate),
        call(
            "chain",
            call("ramp", rate, rate, over_=short, shape=shape),
            inner,
            call("hold", over_=short),
        ),
    )


runs = st.builds(
    lp.Run,
    st.integers(2000, 10**4) | pick([2**24 + 3, 2 * 10**9, "30 epochs", "90M tokens"]),
    dataset_size=st.just(10_007),
    batch_size=pick([32, 33, [(0, 8), (50, 24), ("1 epoch", 64)]]),
    seq_len=st.just(128),
)


@st.composite
def schedules(draw):
    try:
        return lp.parse(draw(st.recursive(recipes, combined, max_leaves=3))).over(draw(runs))
    except lp.ScheduleError:
        reject()


def steps_of(s, extra):
    edges = [0, s.total, 2**24, *(phase.start for phase in s.phases), *extra]
    near = np.add.outer(edges, [-1, 0, 1, 2]).ravel()
    return np.unique(np.concatenate([near, np.arange(120)]).clip(0, 2**31 - 1))


some_steps = st.lists(st.integers(0, 20_000) | st.integers(0, 2**31 - 1), max_size=12)


@seeded(400)
@given(schedules(), some_steps)
def test_scalars_and_arrays_agree_and_stay_in_range(s, extra):
    steps = steps_of(s, extra)
    values = s(steps)
    np.testing.assert_allclose([s(int(n)) for n in steps], values, rtol=0, atol=1e-12 * s.peak)
    np.testing.assert_allclose(s.values(120), values[:120], rtol=0, atol=1e-12 * s.peak)
    assert ((values >= 0) & (values <= s.peak * (1 + 1e-12))).all()


@pytest.mark.parametrize(("x64", "tolerance"), [(False, 1e-6), (True, 1e-12)])
@seeded(80)
@given(schedules(), some_steps)
def test_jitted_values_agree(x64, tolerance, s, extra):
    if s.total >= 2**31:
        reject()
    steps = steps_of(s, extra)
    with jax.enable_x64(x64):
        jitted = jax.jit(traced(s))(steps.astype(np.int32))
    np.testing.assert_allclose(jitted, s(steps), rtol=0, atol=tolerance * s.peak)


@seeded(200)
@given(schedules())
def test_text_json_and_pickle_round_trip(s):
    s(0)
    for other in (lp.parse(str(s)), lp.from_json(s.to_json()), pickle.loads(pickle.dumps(s))):
        assert (other, hash(other), other.phases) == (s, hash(s), s.phases)


@seeded(40)
@given(st.integers(2**24, 2**31 - 2), st.integers(1, 999), st.integers(2, 9999))
def test_boundaries_fall_on_the_exact_step(total, permille, cycle):
    def half_up(position):
        return int(position + Fraction(1, 2))

    share, period = f"{permille / 10}%", Fraction(total, 10_000)
    drop, restart = half_up(Fraction(total * permille, 1000)), half_up(cycle * period)
    for s, step in (
        (lp.multistep(1, at=share, factor=0), drop),
        (lp.chain(lp.hold(1, over=share), lp.hold(0)), drop),
        (
            lp.chain(lp.hold(0, over=1), lp.hold(1, over=1), lp.hold(0, over=1)).repeat(),
            3 * drop // 9 * 3 + 2,
        ),
        (lp.multistep(0.5, at=1, factor=2, total="0.01%").repeat().clip(0.5) * 1, restart),
    ):
        s = s.over(total)
        for before, after in (s([step - 1, step]), jax.jit(traced(s))(np.int32([step - 1, step]))):
            assert before == 1 > after
        assert s(step - 1) == 1 > s(step)
