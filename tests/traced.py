"""Tracing jobs that are forked from the launcher's server, so that each test takes a moment.

Run as a script, it does what `sitecustomize` does in a new interpreter, and then runs the job.
"""

import atexit
import json
import os
import runpy
import subprocess
import sys
import traceback
from pathlib import Path
from textwrap import dedent

import launcher
import psutil

import lrplan as lp
from lrplan.tracing import probe

HEAD = """\
import atexit, json, math, os, sys, torch
from torch.optim.lr_scheduler import *

weight = torch.nn.Parameter(torch.zeros(1, dtype=float))
optimizer = torch.optim.SGD([weight], lr=0.5)
moves = []
atexit.register(lambda: open("moves.json", "w").write(json.dumps(moves)))

def update():
    weight.data.zero_()
    weight.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    moves.append(-weight.item())

"""


def write_job(body, head=HEAD):
    """Write job.py. Its weight has a unit gradient, so `moves()` gives the rates applied."""
    Path("job.py").write_text(head + dedent(body))
    return "job.py"


def moves():
    return json.loads(Path("moves.json").read_text())


def drawn(found):
    """Return the rates that a preview has drawn."""
    return lp.parse(found["schedule"]).values(found["total"]).tolist()


def findings(found):
    return {each["id"]: each["message"] for each in found["findings"]}


def run(*args, **options):
    """Run `lrplan trace` as a user does."""
    command = sys.executable, "-m", "lrplan", "trace", *map(str, args)
    return subprocess.run(command, capture_output=True, text=True, **options)


class ForkedJob(psutil.Process):
    """Stands for the process that `trace` would start. It is in no sandbox."""

    def __init__(self, command, settings, variables, **_):
        env = {"LRPLAN_TRACE": json.dumps(settings._asdict()), **variables}
        self.process = launcher.start(__file__, *command, cwd=Path.cwd(), output="job.out", env=env)
        super().__init__(self.process.pid)

    def poll(self):
        return self.process.exitcode

    def wait(self, timeout=None):
        self.process.join(timeout)

    returncode = property(poll)


if __name__ == "__main__":
    atexit._clear()
    probe.start(os.environ["LRPLAN_TRACE"])
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except Exception as error:
        sys.last_value = error  # As the interpreter does.
        traceback.print_exc()
        sys.exit(1)
    finally:
        atexit._run_exitfuncs()  # A forked process leaves without them.
