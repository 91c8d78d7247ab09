import json
import os
import re
import shutil
import subprocess
import sys
from importlib import metadata

import pytest
from cases import DATA
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = DATA.parent.parent
PINS = ROOT / "requirements" / "dev.txt"


@pytest.fixture(autouse=True)
def _pinned(monkeypatch):
    """Keep each pip that a test starts, and each of its builds, to the pinned versions."""
    monkeypatch.setenv("PIP_CONSTRAINT", PINS.as_uri())
    monkeypatch.setenv("PIP_BUILD_CONSTRAINT", PINS.as_uri())


def run(*command, cwd):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("path", sorted(PINS.parent.glob("*.txt")), ids=lambda path: path.stem)
def test_a_file_of_pins_holds_only_names_and_versions(path):
    for line in path.read_text().splitlines()[1:]:
        assert re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/]+)?", line)


def test_each_declared_dependency_of_the_tests_is_pinned():
    """pip would take the newest release of a package that the constraints do not name."""
    pinned = {line.partition("==")[0] for line in PINS.read_text().splitlines()}
    needed = [Requirement(line) for line in metadata.requires("lrplan")]
    names = {
        canonicalize_name(requirement.name)
        for requirement in needed
        if not requirement.marker or requirement.marker.evaluate({"extra": "dev"})
    }
    assert names - pinned - {"lrplan"} == set(), "Run `nox -s pin -- dev`."


def test_ci_installs_what_the_readme_does():
    command = 'pip install --no-compile -c requirements/dev.txt -e ".[dev]"'
    assert command in (ROOT / "README.md").read_text("utf-8")
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout_with_no_framework(route, tmp_path):
    if route == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (source,) = tmp_path.glob("*.whl")
    else:
        source = f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    scripts = tmp_path / "env" / "bin"
    pip = sys.executable, "-m", "pip", "--python", scripts / "python"
    run(*pip, "install", "--no-compile", source, cwd=tmp_path)
    shutil.copy(ROOT / "examples" / "fairseq.yaml", tmp_path)

    assert (
        json.loads(run(scripts / "lrplan", "show", "--json", "fairseq.yaml", cwd=tmp_path))["total"]
        == 40_000
    )
    assert "warm-up" in run(
        scripts / "python", "-m", "lrplan", "show", "fairseq.yaml", cwd=tmp_path
    )
    peak = run(scripts / "lrplan", "peak", "--params", "1B", "--tokens", "20B", cwd=tmp_path)
    assert peak.startswith("Peak ")
    (installed,) = tmp_path.glob("env/lib/*/site-packages/lrplan")
    assert (installed / "py.typed").is_file()
    assert (installed / "tracing/startup/sitecustomize.py").is_file()
    command = [scripts / "python", "-c", "import lrplan.adapters.torch"]
    assert "lrplan[torch]" in subprocess.run(command, capture_output=True, text=True).stderr


def test_the_hook_runs_under_pre_commit(tmp_path, monkeypatch):
    """pre-commit installs the hook from the checkout's last commit, as it would from a URL."""
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)  # Inside a git hook, they would point at our own repository.
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_COMPILE", "0")  # Compiling NumPy would take seconds.
    revision = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    hook = {"repo": str(ROOT), "rev": revision, "hooks": [{"id": "lrplan-check"}]}
    run("git", "init", project := tmp_path / "project", cwd=tmp_path)
    (project / ".pre-commit-config.yaml").write_text(json.dumps({"repos": [hook]}))

    def check(config):
        (project / "job.yaml").write_text(config)
        run("git", "add", ".", cwd=project)
        command = sys.executable, "-m", "pre_commit", "run"
        return subprocess.run(command, cwd=project, capture_output=True, text=True)

    cut_short = (ROOT / "examples" / "fairseq.yaml").read_text()
    failed = check(cut_short)
    assert (failed.returncode, "decay-cut-short" in failed.stdout) == (1, True), failed.stdout
    passed = check(cut_short.replace("max_update: 40000", "max_update: 56000"))
    assert (passed.returncode, "Passed" in passed.stdout) == (0, True), passed.stdout
