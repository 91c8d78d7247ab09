"""Release 0.2 pickled `best_peak("examples/sweep")`, whose classes were in `lrplan.forecast`."""

import pickle
import subprocess
import sys

from cases import DATA

from lrplan.forecast import PeakAdvice
from lrplan.render import valley_chart

STORED = DATA / "stored" / "advice-v1.pickle"


def test_pickled_advice_opens_with_its_runs_and_its_sweep():
    advice = pickle.loads(STORED.read_bytes())
    assert type(advice) is PeakAdvice
    assert [run.lr for run in advice.runs] == [0.002, 0.008, 0.032]
    assert advice.low < advice.peak < advice.high
    assert valley_chart(advice).series
    assert pickle.loads(pickle.dumps(advice)) == advice


def test_pickled_advice_opens_before_lrplan_is_imported():
    code = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    subprocess.run([sys.executable, "-c", code], input=STORED.read_bytes(), check=True)
