import random

import numpy as np
import pytest
from cases import child, each, peers
from dialect_checks import assert_sound, flaws, phases
from edges import STEPS, assert_edges_agree, corner
from oracles import consulting

import lrplan as lp


def build(name, **params):
    return lp.dialect(f"optax.{name}", **params)


def options(rng):
    """Draw options for every schedule that is not made of others."""

    def steps(*odd):
        return rng.choice([*odd, rng.randint(1, 60), rng.randint(1, 60), rng.randint(1, 240) / 4])

    def rate():
        return rng.choice([0.0, rng.random(), rng.random(), rng.random()])

    start = {"init_value": rate()}
    line = start | {"end_value": rate(), "transition_steps": steps(0)}
    line["transition_begin"] = steps(0, -3)
    warmup = start | {"peak_value": rate(), "warmup_steps": steps(0)}
    decay = {
        "transition_steps": rng.choice([0, 1, 2.5, 8, rng.randint(3, 40)]),
        "decay_rate": rng.choice([0, 1, 1.01, rng.random(), rng.random()]),
        "transition_begin": rng.choice([0, -3, rng.randint(1, 40)]),
        "staircase": rng.random() < 0.5,
        "end_value": rng.choice([None, rate()]),
    }
    scales = {"boundaries_and_scales": {steps(0, -2): 2 * rate() for _ in range(rng.randint(0, 3))}}
    cycle = {"transition_steps": steps(1), "peak_value": rate(), "pct_start": rate()}
    cycle |= {"div_factor": rng.uniform(1, 30), "final_div_factor": rng.uniform(1, 100)}
    exponent = {"exponent": rng.choice([1, 0, rng.uniform(1, 3)])}
    cosine = exponent | {"decay_steps": warmup["warmup_steps"] + steps(), "end_value": rate()}
    return {
        "constant_schedule": {"value": rate()},
        "linear_schedule": line,
        "polynomial_schedule": line | {"power": rng.choice([0, 2, rng.uniform(1, 3)])},
        "cosine_decay_schedule": start | exponent | {"decay_steps": steps(), "alpha": rate()},
        "exponential_decay": start | decay,
        "piecewise_constant_schedule": start | scales,
        "piecewise_interpolate_schedule": start
        | scales
        | {"interpolate_type": rng.choice(["linear", "cosine"])},
        "linear_onecycle_schedule": cycle | {"pct_final": rng.choice([1, rng.random()])},
        "cosine_onecycle_schedule": cycle,
        "warmup_constant_schedule": warmup,
        "warmup_cosine_decay_schedule": warmup | cosine,
        "warmup_exponential_decay_schedule": warmup | decay,
    }


SIMPLE = list(options(random.Random(0)))


def draw(name, rng):
    if name == "sgdr_schedule":
        cycles = (options(rng)["warmup_cosine_decay_schedule"] for _ in range(rng.randint(1, 3)))
        return {"cosine_kwargs": [c | {"decay_steps": c["decay_steps"] // 1 + 1} for c in cycles]}
    if name == "join_schedules":
        names = rng.choices([*SIMPLE, "sgdr_schedule", name], k=rng.randint(1, 3))
        return {
            "schedules": [child(inner, **draw(inner, rng)) for inner in names],
            "boundaries": [rng.randint(-2, 100) for _ in range(2)],
        }
    return options(rng)[name]


def live_schedule(name, params):
    import optax

    if "schedules" in params:
        params = params | {"schedules": [live_schedule(**inner) for inner in params["schedules"]]}
    if scales := params.get("boundaries_and_scales"):  # JSON makes a string of each step.
        scales = {int(at) if isinstance(at, str) else at: scale for at, scale in scales.items()}
        params = params | {"boundaries_and_scales": scales}
    return getattr(optax.schedules, name)(**params)


def live(name, params):
    import jax

    return jax.vmap(live_schedule(name, params))(np.arange(STEPS))


@pytest.fixture(scope="module")
def oracle(pytestconfig):
    with consulting("optax", live, pytestconfig) as oracle:
        yield oracle


@pytest.mark.parametrize("name", [*SIMPLE, "sgdr_schedule", "join_schedules"])
def test_random_options_agree_with_optax(name, oracle):
    rng = random.Random(name)
    for _ in range(60):
        params = draw(name, rng)
        s, want = build(name, **params), oracle(name, params, slice(150))
        atol = 2e-6 * max(1, s.peak)
        np.testing.assert_allclose(s.values(150), want, rtol=1e-5, atol=atol, err_msg=str(s))
        assert_sound(s)


FLAT = child("constant_schedule", value=0.25)
CORNERS = [
    corner(
        "optax.join_schedules",
        schedules=[child("constant_schedule", value=1.0), FLAT, FLAT],
        boundaries=[6, 8],
    ),
    corner("optax.linear_onecycle_schedule", transition_steps=8.5, peak_value=0.25),
]


@pytest.mark.filterwarnings("ignore")
@each([*peers("optax"), *CORNERS])
def test_options_at_their_edges_agree_with_optax(case, oracle):
    assert_edges_agree(case, oracle, 1e-5)


def test_every_schedule_of_optax_is_covered():
    import optax

    named = [n for n in dir(optax.schedules) if n.endswith(("_schedule", "_schedules", "_decay"))]
    assert {n for n in named if n[0] != "_"} == {*SIMPLE, "sgdr_schedule", "join_schedules"}


UP = child("linear_schedule", init_value=0, end_value=1, transition_steps=10)
DOWN = child("cosine_decay_schedule", init_value=1, decay_steps=10**9)
HOLD = child("constant_schedule", value=1)


def test_a_join_names_its_phases_and_knows_its_length():
    s = build("join_schedules", schedules=[UP, HOLD, DOWN], boundaries=[10, 50])
    assert phases(s) == {"warm-up": 0, "stable": 10, "decay": 50}
    assert (s.peak, s.total) == (1, 10**9 + 50)
    late = build("join_schedules", schedules=[DOWN, UP], boundaries=[20])
    assert phases(late) == {"decay": 0, "rise": 20, "stable": 30}


def test_a_boundary_may_lie_between_steps():
    s = build("join_schedules", schedules=[HOLD, UP], boundaries=[2.5])
    np.testing.assert_allclose(s([2, 3, 12, 13]), [1, 0.05, 0.95, 1])


def test_an_exponential_decay_knows_when_it_settles():
    s = build(
        "exponential_decay", init_value=1, transition_steps=10, decay_rate=0.5, end_value=0.25
    )
    assert phases(s) == {"decay": 0, "floor": 20}


@pytest.mark.parametrize(
    ("name", "params", "want"),
    [
        ("join_schedules", {"schedules": [UP, DOWN], "boundaries": [10]}, []),
        (
            "join_schedules",
            {"schedules": [UP, HOLD, DOWN], "boundaries": [10]},
            [("no-effect", "boundaries")],
        ),
        (
            "join_schedules",
            {"schedules": [UP, HOLD, DOWN], "boundaries": [10, 5]},
            [("no-effect", "boundaries")],
        ),
        (
            "warmup_constant_schedule",
            {"init_value": 0, "peak_value": 1, "warmup_steps": 0},
            [("no-effect", "peak_value")],
        ),
        ("cosine_decay_schedule", DOWN["params"] | {"alpha": 1}, [("flat-decay", "alpha")]),
        (
            "linear_onecycle_schedule",
            {"transition_steps": 100, "peak_value": 1, "pct_final": 1},
            [("no-effect", "pct_final")],
        ),
    ],
)
def test_flaws(name, params, want):
    assert flaws(build(name, **params)) == want


@pytest.mark.parametrize(
    ("schedules", "named"),
    [
        ([], "schedules is empty"),
        ([0.1], r"schedules\[0\]=0.1 is no schedule"),
        ([UP, child("constant_schedule", valeu=1)], r"schedules\[1\]: .*Did you mean 'value'"),
        ([child("linear")], "optax.linear_schedule"),
    ],
)
def test_bad_children_are_named(schedules, named):
    with pytest.raises(lp.ScheduleError, match=named):
        build("join_schedules", schedules=schedules, boundaries=[])


def test_a_join_that_holds_itself_is_refused():
    inner = child("join_schedules", schedules=[], boundaries=[])
    inner["params"]["schedules"].append(inner)
    with pytest.raises(lp.ScheduleError, match="too large"):
        build("join_schedules", **inner["params"])
