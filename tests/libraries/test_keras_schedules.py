import random

import numpy as np
import pytest
from cases import each, peers
from dialect_checks import assert_sound, flaws, phases
from edges import STEPS, assert_edges_agree, corner
from oracles import consulting

import lrplan as lp


def build(name, **params):
    return lp.dialect(f"keras.{name}", **params)


def options(rng):
    def steps():
        return rng.choice([2 ** rng.randint(0, 5), rng.randint(1, 60), rng.randint(1, 240) / 4])

    def rate():
        return rng.choice([0.0, rng.random(), rng.random(), rng.random()])

    start = {"initial_learning_rate": rng.random()}
    decay = start | {"decay_steps": steps()}
    stairs = decay | {"decay_rate": rate(), "staircase": rng.random() < 0.5}
    boundaries = [steps() - 3 for _ in range(rng.randint(1, 4))]
    ends = {"end_learning_rate": rate(), "power": rng.choice([1, 0, rng.uniform(1, 3)])}
    warmup = {"warmup_target": rng.choice([None, rate()]), "warmup_steps": rng.choice([0, steps()])}
    cycles = {"first_decay_steps": 2 + steps(), "m_mul": rng.choice([1, rate()]), "alpha": rate()}
    return {
        "ExponentialDecay": stairs,
        "InverseTimeDecay": stairs,
        "PiecewiseConstantDecay": {
            "boundaries": rng.choice([boundaries, sorted(boundaries)]),
            "values": [rate() for _ in (0, *boundaries)],
        },
        "PolynomialDecay": decay | ends | {"cycle": rng.random() < 0.5},
        "CosineDecay": decay | warmup | {"alpha": rate()},
        "CosineDecayRestarts": start | cycles | {"t_mul": rng.choice([1, 2, 3, 1.5, 1.1, 0.75])},
    }


def comparable_steps(params):
    """Leave out where float32 decides Keras' cycle, and where shrinking cycles give NaN."""
    steps = np.arange(150)
    if "t_mul" not in params:
        divides = params.get("staircase") or params.get("cycle")
        rounds = divides and np.log2(params["decay_steps"]) % 1
        return steps[steps % params["decay_steps"] > 0] if rounds else steps
    edges = np.cumsum(params["first_decay_steps"] * float(params["t_mul"]) ** np.arange(80))
    return steps[(abs(steps[:, None] - edges).min(axis=1) > 1e-3) & (steps < 0.9 * edges[-1])]


def live(name, params):
    import jax
    import keras

    schedule = getattr(keras.optimizers.schedules, name)(**params)
    return jax.vmap(schedule)(np.arange(STEPS, dtype="int32"))


@pytest.fixture(scope="module")
def oracle(pytestconfig):
    with consulting("keras", live, pytestconfig) as oracle:
        yield oracle


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", options(random.Random(0)))
def test_random_options_agree_with_keras(name, oracle):
    rng = random.Random(name)
    for _ in range(40):
        params = options(rng)[name]
        steps = comparable_steps(params)
        s, want = build(name, **params), oracle(name, params, steps)
        atol = 3e-5 if "t_mul" in params else 2e-6
        np.testing.assert_allclose(s(steps), want, rtol=1e-5, atol=atol, err_msg=str(s))
        assert_sound(s)


CORNER = corner(
    "keras.CosineDecayRestarts", initial_learning_rate=0.5, first_decay_steps=0.5, t_mul=3.0
)


@pytest.mark.filterwarnings("ignore")
@each([*peers("keras"), CORNER])
def test_options_at_their_edges_agree_with_keras(case, oracle):
    # Keras finds cycles of equal length by a division in float32, which can come out a step late.
    assert_edges_agree(case, oracle, 1e-5, skip=lambda params: params.get("t_mul") == 1)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("ExponentialDecay", {"decay_steps": 4, "decay_rate": 0.5}),
        ("InverseTimeDecay", {"decay_steps": 4, "decay_rate": 0.5}),
        ("PolynomialDecay", {"decay_steps": 4, "end_learning_rate": 0.5}),
        ("CosineDecay", {"decay_steps": 4}),
        ("CosineDecayRestarts", {"first_decay_steps": 4}),
    ],
)
def test_an_integer_rate_misleads_keras_and_gets_a_note(name, params):
    import keras

    kind = getattr(keras.optimizers.schedules, name)
    s, other = (build(name, initial_learning_rate=rate, **params) for rate in (1, 0.9))
    assert float(kind(1.0, **params)(2)) == pytest.approx(s(2)) != float(kind(1, **params)(2))
    assert "write initial_learning_rate=1.0" in " ".join(s.notes)
    assert "integer" not in " ".join(other.notes)


def test_restarts_fall_on_their_exact_steps():
    s = build("CosineDecayRestarts", initial_learning_rate=1, first_decay_steps=100, t_mul=1.1)
    assert list(s([100, 210, 331])) == [1, 1, 1]
    doubling = build("CosineDecayRestarts", initial_learning_rate=1, first_decay_steps=1000)
    assert doubling(1000 * (2**20 - 1)) == 1
    assert phases(doubling) == {"decay": 0, "restarts": 1000}


def test_shrinking_cycles_end_on_the_floor():
    params = {"initial_learning_rate": 1, "first_decay_steps": 100, "t_mul": 0.5, "alpha": 0.1}
    s = build("CosineDecayRestarts", **params)
    assert phases(s)["floor"] == 200
    assert s(200) == 0.1


def test_the_warmup_comes_on_top_of_decay_steps():
    params = {"initial_learning_rate": 0, "warmup_target": 1, "warmup_steps": 100}
    s = build("CosineDecay", decay_steps=10**9, **params)
    assert (s.total, phases(s)) == (10**9 + 100, {"warm-up": 0, "decay": 100})


@pytest.mark.parametrize(
    ("name", "params", "want"),
    [
        ("CosineDecay", {}, []),
        ("CosineDecay", {"warmup_steps": 5}, [("warmup-ignored", "warmup_steps")]),
        ("CosineDecay", {"warmup_target": 1}, [("no-effect", "initial_learning_rate")]),
        ("PolynomialDecay", {}, [("flat-decay", "end_learning_rate")]),
        ("ExponentialDecay", {"decay_rate": 1}, [("flat-decay", "decay_rate")]),
    ],
)
def test_flaws(name, params, want):
    assert flaws(build(name, initial_learning_rate=1e-4, decay_steps=100, **params)) == want


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("CosineDecay(initial_learning_rate=1, decay_steps=0)", "decay_steps=0"),
        ("PiecewiseConstantDecay(boundaries=[5], values=[1])", "Give 2"),
    ],
)
def test_refusals(text, named):
    with pytest.raises(lp.ScheduleError, match=named):
        lp.parse(f"keras.{text}")
