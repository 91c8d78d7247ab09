"""Syntaxes, line numbers and includes."""

import pytest

import lrplan as lp
from lrplan.configs._config import Config, Key
from lrplan.configs._documents import read_document
from lrplan.sources import SourceOptions, UnrecognisedError, read_file

TOML = """\
# a = 1
note = '''
[b]
c = 0'''
list = [[1], {c = 2},
  3]
[b]  # [d]
c = 1e-3
"e" = {f = 2, g.h = [3]}
"""
JSON = """\
# A comment, with "quotes".
{
\t"note": "}{ # \\" //", "list": [{"c": 2},],
\t// "c": 0,
\t/* "c": 0,
\t*/
\t"b": {
\t\t"c": 1e-3,  # why
\t\t"e": {"f": 2, "g": {"h": [3]}},
\t},
}
"""


def opened(path, **overrides):
    return Config(read_document(path.read_text()), overrides, None, lp.Run(), path)


@pytest.mark.parametrize("text", [TOML, JSON])
def test_keys_keep_their_lines(text):
    config = Config(read_document(text), {}, None, lp.Run())
    assert (config.get("b.c"), config.get("b.e.g.h")) == (1e-3, [3])
    assert [key.line for key in config.keys.values()] == [8, 9]


@pytest.mark.parametrize(
    "text", ["a: 1\nb: 2\n\tc: 3", '{\n"a": 1,\n"b": ]}', "a: 1\n\nb: &b [*b]"]
)
def test_a_syntax_error_carries_its_line(text):
    with pytest.raises(lp.ScheduleError, match="line 3") as caught:
        read_document(text)
    assert caught.value.line == 3


def test_braces_may_hold_yaml():
    assert read_document("# x\n{\n\t'a': True, b: 1., # c\n}") == {"a": True, "b": 1.0}


def test_inherited_keys_lie_beneath_and_know_their_file(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "main").write_text("s: {a: 1}\nnext: sub/base")
    (tmp_path / "sub/base").write_text("next: last\ns:\n  a: 2\n  b: 2\n  c: 2")
    (tmp_path / "sub/last").write_text("t: 1\ns: {b: 3, d: {e: 3}}")
    config = opened(tmp_path / "main", **{"s.c": 0})
    config.inherit("next")
    assert config.section("s") == {"a": 1, "b": 2, "c": 0, "d": {"e": 3}}
    config.get("s.d.e")
    assert [config.keys[key] for key in ("s.a", "s.b", "s.c", "s.d.e")] == [
        Key("s.a", 1, 1, None),
        Key("s.b", 2, 4, tmp_path / "sub/base"),
        Key("s.c", 0, None, None),
        Key("s.d.e", 3, 2, tmp_path / "sub/last"),
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("main", "cycle"), ("b", "cycle"), (".", "regular file"), (3, "not the path")],
)
def test_bad_includes(tmp_path, name, message):
    (tmp_path / "main").write_text(f"next: {name}")
    (tmp_path / "b").write_text("next: ./b")
    with pytest.raises(lp.ScheduleError, match=message):
        opened(tmp_path / "main").inherit("next")


@pytest.mark.parametrize("text", ["", "- 1", "model: big", "[tool]\nx = 1"])
def test_a_file_without_a_schedule_has_its_own_error(tmp_path, text):
    (tmp_path / "other").write_text(text)
    with pytest.raises(UnrecognisedError, match="other: "):
        read_file(tmp_path / "other", SourceOptions())
