"""A record behaves as a value, like the frozen dataclass that it stands in for."""

import pickle
from dataclasses import field, replace

from lrplan.core._record import record


@record
class Interval:
    low: float
    high: float = 1.0
    label: str = field(default="", compare=False)


class OpenInterval(Interval):
    pass


def test_records_are_equal_if_their_class_and_compared_fields_are():
    assert len({Interval(0), Interval(0.0, 1.0), Interval(0, label="unit")}) == 1
    for other in (Interval(0, 2), OpenInterval(0), (0, 1.0)):
        assert Interval(0) != other


def test_a_record_can_be_shown_replaced_and_pickled():
    assert repr(replace(Interval(0), high=2)) == "Interval(low=0, high=2, label='')"
    assert pickle.loads(pickle.dumps(Interval(0, 2))) == Interval(0, 2)
