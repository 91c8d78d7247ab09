"""Whatever a previewed job does, files stay as they are and nothing is sent. All of it is real."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import launcher
import psutil
import pytest
import sandboxed
from traced import write_job

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandboxes are Linux's")

SANDBOXES = ["overlay", "Landlock"]
everywhere = pytest.mark.parametrize(
    ("machine", "user"), [(machine, user) for machine in SANDBOXES for user in ("root", "user")]
)


@pytest.fixture(autouse=True)
def home(monkeypatch):
    """A home with a project in it, which any user can reach, below a folder of another owner."""
    top = Path(tempfile.mkdtemp(prefix="shared disk, "))
    top.chmod(0o755)
    home = top / "home"
    for name in "project/out/checkpoint-500", "tmp", ".cache/huggingface/hub", ".cache/trainer":
        (home / name).mkdir(parents=True)
    for name in "out/checkpoint-500/model", "out/last.pt", "train.log", "../.cache/trainer/last.pt":
        (home / "project" / name).write_text("a week of training")
    for name in "XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(home / "tmp"))
    monkeypatch.chdir(home / "project")
    yield home
    shutil.rmtree(top)


def command_for(machine, user, *arguments):
    if user == "user" and not os.geteuid():
        for path in Path.home(), *Path.home().rglob("*"):
            if path.stat().st_uid != sandboxed.USER:
                os.chown(path, sandboxed.USER, sandboxed.USER)
    launch = sys.executable, sandboxed.__file__, machine, user
    return [*launch, "trace", "--preview", *map(str, arguments)]


def preview(machine, user, *arguments):
    command = command_for(machine, user, *arguments)
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def snapshot(folder):
    def facts(path):
        status = path.lstat()
        content = (path.read_bytes(), status.st_mtime_ns) if path.is_file() else None
        return status.st_mode, content

    paths = [
        each for each in folder.rglob("*") if ".cache" not in each.parts or "trainer" in str(each)
    ]
    return {path: facts(path) for path in paths}


HAVOC = """
    echo > train.log; echo more >> out/last.pt; truncate -s 0 out/last.pt
    chmod 000 out/last.pt; touch -d 2001-01-01 train.log; ln -s last.pt out/best.pt
    mv out/last.pt out/old.pt; rm -rf out ~/.cache/trainer; mkdir out new
    echo 1 > out/result; echo 1 > ~/notes; (cd /proc/self/cwd && echo 1 > other)
    setsid sh -c 'sleep 0.1; echo 1 > late' &
    sleep 0.2
    echo "found:" $(ls . out)
    echo kept > "$(mktemp)" && echo kept > /dev/null && echo "scratch works"
"""


@everywhere
def test_no_file_is_changed_or_left_behind(machine, user, home):
    command_for(machine, user)
    before = snapshot(home)
    done = preview(machine, user, "--", "sh", "-c", HAVOC)
    assert snapshot(home) == before
    assert "scratch works" in done.stdout, done.stderr
    seen_inside = {
        "overlay": "found: .: late new other out train.log out: result",
        "Landlock": "found: .: out train.log out: checkpoint-500 last.pt",
    }
    assert seen_inside[machine] in done.stdout


@everywhere
def test_a_writable_folder_and_the_download_cache_are_real(machine, user, home):
    script = "echo 1 > scratch/new; echo 1 > ~/.cache/huggingface/hub/model; rm train.log"
    script += "; echo 1 > ~/.cache/huggingface/token"
    preview(machine, user, "--writable", "scratch", "--", "sh", "-c", script)
    assert Path("scratch/new").exists()
    assert (home / ".cache/huggingface/hub/model").exists()
    assert Path("train.log").exists()
    assert not (home / ".cache/huggingface/token").exists()


@pytest.mark.parametrize("machine", SANDBOXES)
@pytest.mark.parametrize("variable", ["HF_HOME", "HF_HUB_CACHE"])
def test_a_cache_that_is_the_project_itself_is_not_opened(machine, variable, monkeypatch):
    monkeypatch.setenv(variable, ".")
    preview(machine, "root", "--", "rm", "train.log")
    assert Path("train.log").exists()


@everywhere
def test_nothing_is_sent_unless_the_job_is_online(machine, user):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        script = "".join(
            f"echo rate > /dev/{kind}/127.0.0.1/{server.getsockname()[1]}; "
            for kind, server in (("udp", udp), ("tcp", tcp))
        )
        done = preview(machine, user, "--", "bash", "-c", script)
        assert "pass --online" in done.stderr
        for server, receive in (tcp, tcp.accept), (udp, lambda: udp.recv(9)):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                receive()

        preview(machine, user, "--online", "--", "bash", "-c", script + "rm train.log")
        tcp.accept()[0].close()
        assert udp.recv(9) == b"rate\n"
        assert Path("train.log").exists()


@pytest.mark.parametrize("machine", SANDBOXES)
def test_a_daemon_and_another_job_are_out_of_reach(machine):
    if machine == "Landlock" and sandboxed.call("landlock_create_ruleset", None, 0, 1) < 9:
        pytest.skip("this kernel's Landlock does not cover sockets")
    with socket.socket(socket.AF_UNIX) as daemon, subprocess.Popen(["sleep", "60"]) as other:
        daemon.bind("daemon.sock")
        daemon.listen()
        daemon.setblocking(False)
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('daemon.sock')"
        script = f'kill -9 {other.pid}; "$0" -c "{connect}"'
        preview(machine, "root", "--", "sh", "-c", script, sys.executable)
        survived = other.poll() is None
        other.kill()
        with pytest.raises(BlockingIOError):
            daemon.accept()
    assert survived


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a disk")
@pytest.mark.parametrize("user", ["root", "user"])
def test_a_disk_that_is_mounted_inside_the_project(user):
    Path("data").mkdir()
    job = command_for("overlay", user, "--", "sh", "-c", "cat data/x; rm data/x train.log; : > new")
    script = 'mount -t tmpfs tmpfs data && echo sample > data/x && "$@"; cat data/x'
    command = "unshare", "--mount", "sh", "-c", script, "sh", *job
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "sample\nsample\n", done.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["data", "out", "train.log"]


@pytest.mark.parametrize("machine", SANDBOXES)
def test_killing_lrplan_ends_the_job(machine):
    command = command_for(machine, "root", "--", "sh", "-c", "echo; exec sleep 600")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        job = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    for _ in range(200):
        if not any(map(is_running, job)):
            break
        time.sleep(0.05)
    assert job
    assert not any(map(is_running, job))


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


RANKS = """
    import subprocess
    subprocess.Popen(["sleep", MARK], start_new_session=True)
    torch.distributed.init_process_group("gloo")
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    model = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    data = torch.randn(40, 2)
    sampler = torch.utils.data.DistributedSampler(data)
    scheduler = CosineAnnealingLR(optimizer, 40)
    for epoch in range(4):
        for x in torch.utils.data.DataLoader(data, 2, sampler=sampler, num_workers=1):
            loss = model(x).sum()
            loss.backward(); optimizer.step(); scheduler.step()
            torch.distributed.all_reduce(loss.detach())
        os.system("rm -rf out")
"""


@pytest.mark.parametrize(
    ("machine", "flags"), [("overlay", []), ("Landlock", ["--online", "--wait", 60])]
)
def test_under_torchrun(machine, flags, home):
    mark = f"600.{os.getpid()}"
    job = write_job(RANKS.replace("MARK", repr(mark)), head="import os, torch\n" + SCHEDULERS)
    torchrun = Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2"
    address = "--master-addr=127.0.0.1", f"--master-port={launcher.free_port()}"
    before = snapshot(home)
    done = preview(machine, "root", "--json", *flags, "--", *torchrun, *address, job)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert (found["schedule"], found["observed_steps"]) == ("cosine(0.5, total=40)", 40)
    assert snapshot(home) == before
    assert not [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


SCHEDULERS = "from torch.optim.lr_scheduler import *\n"


def test_a_failure_names_the_one_flag_that_mends_it():
    write = "--", sys.executable, "-c", "open('out/new', 'w')"
    error = preview("Landlock", "root", *write).stderr
    assert ("--writable FOLDER" in error, "--online" in error) == (True, False)
    assert "failed" not in preview("Landlock", "root", "--writable", "out", *write).stderr

    listen = "--", sys.executable, "-c", "import socket; socket.create_server(('127.0.0.1', 0))"
    error = preview("Landlock", "root", *listen).stderr
    assert ("--writable" in error, "--online" in error) == (False, True)
    assert "failed" not in preview("Landlock", "root", "--online", *listen).stderr


def test_without_a_sandbox_it_is_refused_and_the_way_out_stops_before_a_save():
    body = """
        scheduler = LinearLR(optimizer, 1, 0, 50)
        for step in range(50):
            update(); scheduler.step()
            if step == 2:
                torch.save(weight, "out/last.pt")
    """
    job = "--steps", 50, "--", sys.executable, write_job(body)
    done = preview("none", "root", *job)
    assert (done.returncode, "pass --unprotected" in done.stderr) == (2, True)
    done = preview("none", "root", "--unprotected", *job)
    assert (done.returncode, "linear(0.5, total=50)" in done.stdout) == (0, True), done.stderr
    assert Path("out/last.pt").read_text() == "a week of training"
    assert not Path("moves.json").exists()  # Not even its exit handlers ran.
