"""The manual covers what the package has."""

import ast
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lrplan as lp
from lrplan.analysis._rules import RULES
from lrplan.core._calls import dialects
from lrplan.core._shapes import SHAPES
from lrplan.libraries._index import targets
from lrplan.sources import formats

ROOT = Path(__file__).parents[2]
FRONT_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md"]
ADAPTERS = sorted((ROOT / "src/lrplan/adapters").glob("[a-z]*"))
RECIPES = [name for name in lp.__all__ if hasattr(getattr(lp, name), "__wrapped__")]


def page(name):
    """Give a page, or with `#` the section under that heading."""
    name, _, heading = name.partition("#")
    text = (ROOT / "docs" / name).read_text("utf-8")
    if not heading:
        return text
    return re.search(rf"(?ms)^(##+) `?{heading}`?\n(.*?)(?=^\1 |^## |\Z)", text)[2]


def test_every_recipe_has_a_picture_of_its_caption():
    cards = re.findall(r"\((img/.+\.svg)\)\s+`(.+)`", page("gallery.md"))
    for picture, text in cards:
        assert f"<title>{text}</title>" in page(picture), "Run python docs/img/draw.py."
    drawn = {name for _, text in cards for name in re.findall(r"(\w+)\(", text)}
    assert {"cosine", "ramp"} <= set(RECIPES) <= drawn


def test_the_rules_are_listed_with_their_severities():
    listed = re.findall(r"(?m)^\| `([\w-]+)` \| (\w+) \|", page("cli.md#check"))
    assert dict(listed) == {name: rule.severity for name, rule in RULES.items()}


@pytest.mark.parametrize(
    ("where", "names"),
    [
        ("schedules.md", [*SHAPES]),
        ("configs.md#Formats", formats()[2:]),
        ("cli.md#convert", [*targets()]),
        ("dialects.md", dialects()),
        ("frameworks.md", [path.stem for path in ADAPTERS]),
    ],
)
def test_everything_registered_is_named(where, names):
    text = page(where)
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("name", ["Hugging Face", "Lightning", "Accelerate", "DeepSpeed"])
def test_a_trainers_section_quotes_its_example(name):
    pattern = r"(?s)`(examples/[^`]+)`:\n\n```py\n(.*?)```"
    example, quoted = re.search(pattern, page(f"frameworks.md#{name}")).groups()
    lines = iter((ROOT / example).read_text("utf-8").splitlines())
    assert [line for line in quoted.splitlines() if line and line not in lines] == []


def test_links_lead_to_files_in_the_repository_too():
    for path in [*FRONT_PAGES, *(ROOT / "docs").rglob("*.md")]:
        text = path.read_text("utf-8")
        for target in re.findall(r"\]\((?!\w+://)([^)#]+)", text):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
        for example in re.findall(r"`(?:python )?(examples/[\w./]+)`", text):
            assert (ROOT / example).exists(), f"{path.name} names {example}"


def test_every_page_is_in_the_navigation():
    listed = re.findall(r'"([\w/-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8"))
    assert {ROOT / "docs" / name for name in listed} == {*(ROOT / "docs").rglob("*.md")}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Build from a copy, since Zensical writes its site and its cache beside its settings."""
    if sys.version_info < (3, 11):
        pytest.skip("Zensical needs Python 3.11.")
    folder = tmp_path_factory.mktemp("site")
    shutil.copy(ROOT / "zensical.toml", folder)
    for name in ("docs", "src"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run([sys.executable, "-m", "zensical", "build", "--strict"], cwd=folder, check=True)
    return folder / "build/site"


def test_links_from_outside_the_site_lead_to_headings(site):
    text = "".join(path.read_text("utf-8") for path in FRONT_PAGES)
    for name, anchor in re.findall(r"\]\(docs/([^)#]+)\.md#([^)]+)", text):
        assert f'id="{anchor}"' in (site / name / "index.html").read_text("utf-8"), (name, anchor)


def test_the_reference_has_exactly_the_public_names(site):
    public = {f"lrplan.{name}" for name in lp.__all__}
    public |= {f"lrplan.forecast.{name}" for name in lp.forecast.__all__}
    for path in ADAPTERS:  # Their frameworks may be absent.
        door = (path / "__init__.py" if path.is_dir() else path).read_text("utf-8")
        names = ast.literal_eval(re.search(r"__all__ = (\[[^]]*\])", door)[1])
        public |= {f"lrplan.adapters.{path.stem}.{name}" for name in names}
    html = "".join(path.read_text("utf-8") for path in site.glob("api/*/index.html"))
    headed = set(re.findall(r'<h\d id="(lrplan\.[\w.]+)"', html))
    assert {name for name in headed if name.rpartition(".")[0] not in public} == public
    assert [name for name in headed if "._" in name.replace(".__", "")] == []


def test_the_reference_shows_a_recipe_as_it_is_called(site):
    html = (site / "api/lrplan/index.html").read_text("utf-8")
    for name in RECIPES:
        shown = re.search(rf'(?s)<h\d id="lrplan\.{name}".*?<pre>(.*?)</pre>', html)[1]
        parameters = re.findall(r"[(,]\s*(\w+)", re.sub(r"<.*?>", "", shown))
        assert parameters == [*inspect.signature(getattr(lp, name)).parameters]


def test_the_site_loads_nothing_from_another_host(site):
    for path in site.rglob("*.html"):
        assert not re.search(
            r'<(?:link|script|img)\b[^>]*="(?:https?:)?//', path.read_text("utf-8")
        )


def test_each_system_and_the_guide_to_moving_link_to_each_other():
    routes = page("moving.md#Routes for five systems")
    for path in (ROOT / "docs/systems").glob("*.md"):
        assert f"(systems/{path.name})" in routes
        assert "(../moving.md" in page(f"systems/{path.name}")
