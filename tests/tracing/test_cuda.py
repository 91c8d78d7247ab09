"""Updates that only a GPU makes. The jobs are new processes, which may see the device."""

import json
import shutil
import sys

import pytest
from traced import run, write_job

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no CUDA device")

JOB = """
    weight = torch.nn.Parameter(torch.zeros(8, device="cuda"))
    weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.AdamW([weight], lr=torch.tensor(0.1, device="cuda"), capturable=True)
    scheduler = CosineAnnealingLR(optimizer, 300)
    step = torch.compile(optimizer.step) if sys.argv[1] == "compiled" else optimizer.step
    for done in range(300):
        if done == 3 and sys.argv[1] == "graph":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                optimizer.step()
            step = graph.replay
        step(); scheduler.step()
"""


@pytest.mark.parametrize("kind", ["eager", "compiled", "graph"])
@pytest.mark.parametrize("flags", [[], ["--preview"]], ids=["record", "preview"])
def test_the_cosine_is_named(kind, flags, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    done = run("--json", *flags, "--", sys.executable, write_job(JOB), kind)
    assert json.loads(done.stdout)["schedule"] == "cosine(0.1, total=300)", done.stderr
