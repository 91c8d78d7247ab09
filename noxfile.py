"""Test in environments other than the developer's: `nox [-s oneflow]`.

Every session that runs by default installs exactly the versions in `requirements/SESSION.txt`.
`oldest` and `python313` have no framework. The other frameworks each get an environment, with the
versions that the recorded rates come from. Most need Python 3.10.

The other sessions run only when they are named. `pin` writes the files of versions, `newest` tests
without them, and `lowest` tests the extras at their lower bounds.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

import nox

nox.options.default_venv_backend = "uv"
nox.options.error_on_missing_interpreters = True

# uv does not read pip's settings, which may name a folder with a CPU build of torch.
if wheels := os.environ.get("PIP_FIND_LINKS"):
    os.environ.setdefault("UV_FIND_LINKS", ",".join(wheels.split()))

PINS = Path("requirements")


class Environment(NamedTuple):
    """The Python, the packages and the extras of lrplan that `pin` resolves into one file."""

    python: str
    requirements: str
    extras: tuple[str, ...] = ()


OLD_SETUPTOOLS = "setuptools==69.5.1"
BARE_EXTRAS = "forecast", "plot"
TEST_TOOLS = "pytest", "sybil"
# torch chooses these itself, and its CPU build needs none of them.
CUDA_PACKAGE = re.compile(r"nvidia-|cuda-|triton==")

ENVIRONMENTS = {
    # Lightning's CLI fails on jsonargparse 5. The rest are for pip's own builds.
    "dev": Environment("3.10", "jsonargparse<5 hatchling editables wheel", ("dev",)),
    # These build lrplan and the packages that have no wheel. PyYAML 5.4 fails on Cython 3, and
    # fairseq compiles against the NumPy that it runs on.
    "build": Environment("3.10", "hatchling editables setuptools wheel cython<3 numpy==1.23.5"),
    "oldest": Environment("3.10", "hypothesis", BARE_EXTRAS),
    "python313": Environment("3.13", "hypothesis", BARE_EXTRAS),
    "fairseq": Environment(
        "3.10",
        "fairseq==0.12.2 torch==1.13.1 torchaudio==0.13.1 numpy==1.23.5 omegaconf==2.0.6 "
        "hydra-core==1.0.7",
    ),
    "keras": Environment("3.11", "tensorflow-cpu==2.22.0 keras==3.16.0 jax torch==2.13.0"),
    "megengine": Environment("3.10", f"megengine==1.13.0 numpy==1.26.4 {OLD_SETUPTOOLS}"),
    "oneflow": Environment(
        "3.10",
        "oneflow==0.9.0 numpy==1.23.5 nvidia-cudnn-cu11==8.9.6.50 nvidia-cublas-cu11==11.11.3.6 "
        + OLD_SETUPTOOLS,
    ),
    "mindspore": Environment(
        "3.10", f"mindspore==2.10.0 numpy==1.26.4 scipy==1.15.3 {OLD_SETUPTOOLS}"
    ),
    "mindformers": Environment(
        "3.10", f"mindformers==1.6.0 mindspore==2.7.2 numpy==1.26.4 scipy==1.15.3 {OLD_SETUPTOOLS}"
    ),
    "timm": Environment("3.11", "torch==2.13.0"),
    "trl": Environment("3.11", "trl==1.21.0 peft torch==2.13.0"),
}

# Without the defaults' workers, since the environments run side by side.
PYTEST = "pytest", "-q", "--override-ini=addopts=--import-mode=importlib -ra"

BARE = [
    "tests/core",
    "tests/libraries/test_recorded.py",
    "tests/libraries/test_peers_recorded.py",
    "tests/cli/test_show.py",
    "tests/forecast/test_law.py",
    "tests/test_stored.py",
    "--ignore-glob=*_live.py",
    "-k",
    "not (jit or checkpoint or pickled_scheduler or range_test or state_of_optax)",
]

# The extras that `lowest` tests, each with what its tests need besides.
LOWEST = {
    "torch": "",
    "accelerate": "",
    "hf": "",
    "lightning": "",
    "jax": "optax",
    "keras": "jax==0.4.30",  # Old Keras calls what the newest JAX has removed.
    "tensorboard": "",
    "wandb": "",
}


def install(session: nox.Session) -> None:
    """Install the session's environment, and build what has no wheel, at the pinned versions."""
    environment = ENVIRONMENTS[session.name]
    project = f".[{','.join(environment.extras)}]" if environment.extras else "."
    options = f"--constraints={PINS / session.name}.txt", f"--build-constraints={PINS}/build.txt"
    session.install(*options, "-e", project, *TEST_TOOLS, *environment.requirements.split())


def resolve(session: nox.Session, name: str, requirements: list[str], *options: str) -> list[str]:
    """Return the lines `name==version` that uv chooses for an environment."""
    environment = ENVIRONMENTS[name]
    wanted = Path(session.create_tmp(), "wanted.txt")
    wanted.write_text("\n".join(requirements))
    resolved = wanted.with_name("resolved.txt")
    resolved.unlink(missing_ok=True)  # uv would keep the versions in it.
    session.run(
        *("uv", "pip", "compile", str(wanted), f"--output-file={resolved}", *options),
        *("--quiet", "--no-header", "--no-annotate", f"--python-version={environment.python}"),
        *(f"--extra={extra}" for extra in environment.extras),
        env={"UV_FIND_LINKS": None},  # A local build of torch would be pinned with its `+cpu`.
    )
    return resolved.read_text().splitlines()


def newest_versions(session: nox.Session, name: str) -> list[str]:
    """Return the lines of an environment's file, with the newest versions that it allows."""
    requirements = ENVIRONMENTS[name].requirements.split()
    if name == "build":
        return resolve(session, name, requirements, "--universal")
    if name == "oldest":
        bounds = "pyproject.toml", "--resolution=lowest-direct", "--no-deps"
        requirements += resolve(session, name, [], *bounds)
    # Developers use any Python and any system, so their file carries markers.
    platform = "--universal" if name == "dev" else "--python-platform=x86_64-manylinux_2_36"
    lines = resolve(session, name, [*requirements, *TEST_TOOLS], "pyproject.toml", platform)
    if "torch==2.13.0" in lines:
        return [line for line in lines if not CUDA_PACKAGE.match(line)]
    return lines


def test(session: nox.Session, system: str, *pages: str, **env: str) -> None:
    """Run a system's tests and the examples on its pages. Its own warnings are not ours to fix."""
    paths = [f"tests/systems/test_{system}.py", *(f"docs/systems/{page}.md" for page in pages)]
    env |= {"OMP_NUM_THREADS": "1", "GLOG_v": "3"}
    session.run(*PYTEST, "-W", "ignore", *paths, *session.posargs, env=env)


def test_bare(session: nox.Session, *flags: str) -> None:
    """Run the tests that need no framework."""
    session.run(*PYTEST, *BARE, *flags, *session.posargs, env={"OMP_NUM_THREADS": "1"})


# CI starts these in order, two at a time, so the slowest come first.


@nox.session(python="3.10")
def oneflow(session: nox.Session) -> None:
    """Test on OneFlow, with LiBai's drop-ins. It loads CUDA's libraries even on a CPU."""
    install(session)
    libraries = Path(session.virtualenv.location).glob("lib/*/site-packages/nvidia/*/lib")
    test(session, "oneflow", "libai", LD_LIBRARY_PATH=":".join(map(str, libraries)))


@nox.session(python="3.11")
def keras(session: nox.Session) -> None:
    """Test on Keras' three back ends, with Graphcore's drop-in."""
    install(session)
    for backend in ("tensorflow", "jax", "torch"):
        test(session, "keras", "graphcore", KERAS_BACKEND=backend)


@nox.session(python="3.11")
def trl(session: nox.Session) -> None:
    """Run the fine-tuning guide on TRL and PEFT. It downloads distilgpt2 from Hugging Face."""
    install(session)
    test(session, "trl")


@nox.session(python="3.10")
def fairseq(session: nox.Session) -> None:
    """Test on fairseq, through fairseq-train too."""
    install(session)
    test(session, "fairseq", "fairseq")


@nox.session(python="3.11")
def oracles(session: nox.Session) -> None:
    """Compare the recorded rates of optax and Keras with the versions that `dev` pins."""
    options = f"--constraints={PINS}/dev.txt", f"--build-constraints={PINS}/build.txt"
    session.install(*options, "-e", ".[jax,keras]", "optax", *TEST_TOOLS)
    tests = "tests/libraries/test_optax.py", "tests/libraries/test_keras_schedules.py"
    session.run(*PYTEST, *tests, "--oracles=live", *session.posargs)


@nox.session(python="3.10")
def oldest(session: nox.Session) -> None:
    """Test on the oldest Python, NumPy, SciPy and other dependencies that we declare."""
    install(session)
    test_bare(
        session,
        "-Wignore::DeprecationWarning",  # Old libraries use what their own dependencies retire.
        "-Wignore:Creating an ndarray from ragged",  # NumPy before 1.24 warns, then we refuse.
        # rich heeds FORCE_COLOR only from 12.6.
        "--deselect=tests/cli/test_show.py::test_colour_only_where_it_is_wanted",
    )


@nox.session(python="3.13")
def python313(session: nox.Session) -> None:
    """Test on Python 3.13 and recent dependencies."""
    install(session)
    test_bare(session)


@nox.session(python="3.10")
def mindformers(session: nox.Session) -> None:
    """Test from MindFormers' configs, on the newest MindSpore that its requirements allow."""
    install(session)
    test(session, "mindformers")


@nox.session(python="3.10")
def mindspore(session: nox.Session) -> None:
    """Test on MindSpore alone."""
    install(session)
    test(session, "mindspore", "mindformers")


@nox.session(python="3.10")
def megengine(session: nox.Session) -> None:
    """Test on MegEngine."""
    install(session)
    test(session, "megengine", "megengine")


@nox.session(python="3.11")
def timm(session: nox.Session) -> None:
    """Test timm's configs and options on its schedulers, which do without torchvision."""
    install(session)
    session.install("--no-deps", "timm==1.0.32")
    test(session, "timm")


@nox.session(python="3.10", default=False)
@nox.parametrize("extra", [*LOWEST], ids=[*LOWEST])
def lowest(session: nox.Session, extra: str) -> None:
    """Test an extra at exactly its lower bounds, beside the newest of everything else."""
    declared = nox.project.load_toml("pyproject.toml")["project"]["optional-dependencies"][extra]
    bounds = " ".join([*declared, LOWEST[extra]]).replace(">=", "==")
    session.install("-e", ".", *TEST_TOOLS, *bounds.split())
    tests = f"tests/systems/test_lowest.py::Test{extra.title()}"
    session.run(*PYTEST, "-W", "ignore", tests, *session.posargs)


@nox.session(python="3.13", default=False)
def newest(session: nox.Session) -> None:
    """Run the whole suite on the newest release of everything in `dev`, torch included."""
    overrides = Path(session.create_tmp(), "overrides.txt")
    overrides.write_text("torch")
    session.install("--upgrade", f"--overrides={overrides}", "-e", ".[dev]", "pip")
    session.run("uv", "pip", "freeze", external=True)
    session.run("pytest", "--oracles=live", *session.posargs)


@nox.session(venv_backend="none", default=False)
def pin(session: nox.Session) -> None:
    """Renew the files of versions: all of them, or those named, as in `nox -s pin -- dev`."""
    PINS.mkdir(exist_ok=True)
    for name in session.posargs or ENVIRONMENTS:
        lines = f"# Written by `nox -s pin -- {name}`.", *newest_versions(session, name)
        (PINS / f"{name}.txt").write_text("\n".join(lines) + "\n")
