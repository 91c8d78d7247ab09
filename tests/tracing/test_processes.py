"""The command as users run it: new interpreters, launchers, signals and streams."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import launcher
import pytest
from traced import drawn, moves, run, write_job

import lrplan as lp

TRACE = sys.executable, "-m", "lrplan", "trace"
LOOP = """
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
    scheduler = CosineAnnealingLR(optimizer, 40)
    open(f"{os.getpid()}.started", "w").close()
    for step in range(40):
        update(); scheduler.step()
"""


def test_one_rank_writes_under_accelerate_launch():
    launch = Path(sys.executable).with_name("accelerate"), "launch", "--multi_gpu"
    flags = "--num_processes=2", "--main_process_ip=127.0.0.1"
    port = f"--main_process_port={launcher.free_port()}"
    done = run("--out", "rates.csv", "--", *launch, *flags, port, write_job(LOOP))
    assert done.returncode == 0, done.stderr
    assert len([*Path().glob("*.started")]) == 2
    assert lp.read_log("rates.csv").rows == 40


def test_a_module_in_an_environment_without_lrplan():
    venv.create("bare")
    Path("packages").mkdir()
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "lrplan" not in each.name:
            Path("packages", each.name).symlink_to(each)
    write_job(LOOP + '    assert not __import__("importlib.util").util.find_spec("lrplan")')
    env = os.environ | {"PYTHONPATH": "packages"}
    done = run("--out", "rates.csv", "--", "bare/bin/python", "-m", "job", env=env)
    assert done.returncode == 0, done.stderr
    assert lp.read_log("rates.csv").rates.tolist() == moves()
    assert "cosine(0.5, total=40)" in done.stdout


def test_a_job_that_drops_the_probe_is_not_left_to_train():
    job = write_job("__import__('time').sleep(60); update()")
    done = run("--preview", "--", sys.executable, "-E", job)
    assert done.returncode == 2
    assert "could not join it" in done.stderr
    assert not Path("moves.json").exists()


def test_stages_in_two_processes_with_a_compiled_model():
    body = """
        import safetensors.torch
        model = torch.compile(torch.nn.Linear(200, 200), fullgraph=True)
        optimizer = torch.optim.Adam(model.parameters(), lr=float(sys.argv[1]))
        if os.path.exists("saved"):
            model.load_state_dict(safetensors.torch.load_file("saved"))
        scheduler = LinearLR(optimizer, 1, 0, 20)
        step = torch.compile(lambda: optimizer.step())
        for _ in range(20):
            model(torch.ones(200)).sum().backward(); step(); scheduler.step()
        safetensors.torch.save_file(model._orig_mod.state_dict(prefix="_orig_mod."), "saved")
    """
    script = f'"$0" {write_job(body)} 0.5 && "$0" job.py 0.1'
    done = run("--preview", "--json", "--writable", ".", "--", "sh", "-c", script, sys.executable)
    assert done.returncode == 0, done.stderr
    rates = [peak * (1 - step / 20) for peak in (0.5, 0.1) for step in range(20)]
    assert drawn(json.loads(done.stdout)) == pytest.approx(rates)


def test_shards_whose_ranks_have_batches_of_other_shapes():
    body = """
        from torch.distributed.fsdp import fully_shard
        torch.distributed.init_process_group("gloo")
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
        mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
        for part in model[0], model:
            fully_shard(part, mesh=mesh)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        scheduler = CosineAnnealingLR(optimizer, 40)
        for step in range(40):
            model(torch.ones(1 + step * int(os.environ["RANK"]), 2)).sum().backward()
            optimizer.step(); scheduler.step()
        torch.distributed.barrier()
        os._exit(0)
    """
    torchrun = Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2"
    done = run("--preview", "--json", "--", *torchrun, write_job(body))
    found = json.loads(done.stdout)
    assert (found["schedule"], found["observed_steps"]) == ("cosine(0.5, total=40)", 40)


def test_a_failure_that_the_shell_hides_is_seen():
    job = write_job("for _ in range(9): update()\n1 / 0")
    script = f'"$0" {job} | cat'
    done = run("--preview", "--", "sh", "-c", script, sys.executable)
    assert done.returncode == 2
    assert "The job failed with ZeroDivisionError" in done.stderr
    assert "Traceback" in done.stderr  # The job's own, from the end of its output.
    assert "No mistakes" not in done.stdout


def test_a_long_preview_shows_its_progress_and_ctrl_c_what_it_has_seen():
    body = """
        import signal
        signal.signal(signal.SIGINT, lambda *_: open("saved", "w"))
        for step in range(10**9):
            optimizer.param_groups[0]["lr"] = min(step / 100, 1)
            update()
    """
    command = (
        *TRACE,
        "--preview",
        "--json",
        "--writable",
        ".",
        "--",
        sys.executable,
        write_job(body),
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell has its background jobs ignore Ctrl-C, and the tests may be one.
    command = "env", "--default-signal=INT", *command
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        assert "updates so far" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        out, err = process.communicate(timeout=60)
    found = json.loads(out)
    assert (process.returncode, found["whole"], found["warmup"]) == (2, False, 100)
    assert f"only the first {found['observed_steps']:,} steps. The preview was interrupted" in err
    assert not Path("saved").exists()


OTHER_FRAMEWORKS = {
    "Keras": """
        import keras, numpy
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(numpy.ones((4, 1)), numpy.ones(4), epochs=10**9, verbose=0)
    """,
    "optax": """
        import jax, optax
        while True:
            optax.apply_updates(1.0, jax.grad(lambda x: x * x)(1.0))
    """,
}


@pytest.mark.parametrize(("name", "body"), OTHER_FRAMEWORKS.items(), ids=OTHER_FRAMEWORKS)
def test_a_job_in_another_framework_is_stopped_and_named(name, body):
    done = run("--preview", "--", sys.executable, write_job(body, head=""), timeout=120)
    assert done.returncode == 2
    assert f"trains with {name}" in done.stderr
    assert "PYTHONPATH" not in done.stderr


def test_streams_status_path_and_another_sitecustomize_are_untouched():
    Path("theirs").mkdir()
    Path("theirs/sitecustomize.py").write_text("MARK = 7")
    code = "import sys, sitecustomize as s; print(input(), s.MARK, sys.path); sys.exit('failed')"
    options = {"input": "typed", "env": os.environ | {"PYTHONPATH": "theirs"}}
    command = sys.executable, "-c", code
    alone = subprocess.run(command, capture_output=True, text=True, **options)
    done = run("--", *command, **options)
    assert (done.returncode, done.stdout) == (1, alone.stdout)
    assert done.stderr.startswith("failed\nlrplan: No update was seen.")
    assert alone.stdout in run("--json", "--", *command, **options).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_job_once(send, number):
    code = f"""if True:
        import signal, sys, time
        got = []
        signal.signal({number}, lambda *_: got.append(1))
        signal.alarm(30)
        time.sleep(0.1)
        print(flush=True)
        while not got:
            time.sleep(0.01)
        time.sleep(0.5)
        sys.exit(40 + len(got))
    """
    command = *TRACE, "--", sys.executable, "-c", code
    if number == signal.SIGINT:  # As in a shell's background job.
        command = "sh", "-c", 'trap "" INT; exec "$@"', "sh", *command
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert process.wait(60) == 41


def test_a_command_that_does_not_exist():
    done = run("--", "python train.py")
    assert done.returncode == 2
    assert "do not quote the command" in done.stderr
