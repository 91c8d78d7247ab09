"""Which of a folder's files `check` reads."""

import json

import pytest

import lrplan as lp
from lrplan.analysis._folders import is_worth_reading

DATA = {"vocabulary": list(range(20_000))}


@pytest.mark.parametrize(
    ("keys", "is_read"),
    [
        (DATA, False),
        (DATA | {"words": ["colr", "suboptimizer"]}, False),
        (DATA | {"LR": 0.1}, True),
        (DATA | {"Optimizer": "adam"}, True),
        ({"inherits": "other.json"}, True),
    ],
)
def test_large_json_is_data_unless_it_mentions_a_rate(tmp_path, keys, is_read):
    (path := tmp_path / "a.json").write_text(json.dumps(keys))
    assert is_worth_reading(str(path)) == is_read


def test_a_large_config_in_a_folder_is_checked(tmp_path):
    keys = {"learning_rate": 1e-4, "warmup_steps": 200, "max_steps": 100}
    (tmp_path / "a.json").write_text(json.dumps(DATA | keys))
    assert [finding.id for finding in lp.check(tmp_path)] == ["warmup-too-long"]
