import pytest

import lrplan as lp
from lrplan.core import units_of


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("wsd(1, warmup=10, shape=1-sqrt, total=100)", {"%"}),  # The decay is 20%.
        ("cosine(1, warmup=2B tokens).over(Run(3 epochs))", {"tokens", "epochs"}),
        ("chain(hold(1, over=1 sample), multistep(1, at=[5, 2 epochs]))", {"samples", "epochs"}),
        ("piecewise({0: 1, 4k tokens: 0})", {"tokens"}),
        ("constant(1).over(Run(batch_size=[[0, 2], [64 samples, 4]]))", {"samples"}),
        ("constant(1).switch(at=5, to=linear(1, total=9 epochs))", {"epochs"}),
    ],
)
def test_the_units_are_found_wherever_a_length_can_stand(text, units):
    assert units_of(lp.parse(text)) - {"steps"} == units
