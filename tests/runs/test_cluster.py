"""A real scheduler and two workers on loopback, started with the commands of the manual."""

import dataclasses
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
import torch
from distributed import Client

from rsstudy import Study, StudyError, train
from rsstudy.files import write_text
from rsstudy.methods import METHODS, MethodOptions
from rsstudy.methods.plain import Plain
from rsstudy.runs import dispatch, runner
from rsstudy.runs.job import with_first_stages
from rsstudy.runs.worker import Order
from rsstudy.training import loop
from tests.models import untrained

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "".join(page.read_text(encoding="utf-8") for page in sorted(DOCS.glob("*.md")))
STEPS_PER_EPOCH = 4


@dataclasses.dataclass
class Cluster:
    address: str
    home: Path
    processes: list = dataclasses.field(default_factory=list)

    def start(self, role, *more):
        line = re.search(rf"^dask {role} [^&\n]*", MANUAL, re.MULTILINE)[0]
        words = shlex.split(line.replace("tcp://127.0.0.1:8786", self.address))
        threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # for the same rounding
        command = [sys.executable, "-m", *words, *more]
        self.processes.append(subprocess.Popen(command, cwd=self.home, env=os.environ | threads))
        return self.processes[-1]

    def add_workers(self, count):
        with Client(self.address, set_as_default=False) as client:
            for _ in range(count):  # with spare threads, which must not run anything at once
                self.start(
                    "worker", "--no-nanny", "--nthreads", "3", "--local-directory", self.home
                )
            client.wait_for_workers(count, timeout=120)

    def run(self, study, jobs, fresh=False):
        Study("demo", study.data, study.out, scheduler=self.address).run(jobs, fresh)


@contextmanager
def scheduled(home):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    cluster = Cluster(f"tcp://127.0.0.1:{port}", home)
    try:
        cluster.start("scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0")
        Client(cluster.address, timeout=120, set_as_default=False).close()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with scheduled(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(2)
        yield cluster


@pytest.fixture
def diary(tmp_path, monkeypatch):
    """Registers `watched`, which no worker can import, like a method in a notebook.

    It notes each real step's process and tag. At step `fatal`, that process is killed.
    """
    path = tmp_path / "steps"
    path.touch()

    class WatchedOptions(MethodOptions):
        tag: int = 0

    class Watched(Plain):
        Options = WatchedOptions
        fatal = None

        def __init__(self, backbone, n_classes, options):
            super().__init__(backbone, n_classes, options)
            self.tag = options.tag

        def losses(self, chips, labels):
            if chips.shape[-1] == 32:  # the fingerprint's chips are larger
                with path.open("a") as file:
                    print(os.getpid(), self.tag, file=file)
                if [tag for _, tag in steps()].count(0) == self.fatal and self.tag == 0:
                    psutil.Process().kill()
            return super().losses(chips, labels)

    def steps():
        return [tuple(map(int, line.split())) for line in path.read_text().splitlines()]

    monkeypatch.setitem(METHODS, "watched", Watched)
    return steps


def results(study, jobs):
    def result(run):
        weights = study.store.weights_path(run.record.run_id).read_bytes()
        return run.record.metrics, run.predictions.confidence.tolist(), weights

    return [result(study.stored(job)) for job in jobs]


@pytest.mark.slow
def test_the_documented_commands_listen_on_loopback_only(cluster):
    for process in cluster.processes:
        sockets = psutil.Process(process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.slow
def test_results_equal_the_local_ones(cluster, study, data, tiny_job, diary):
    jobs = [tiny_job(method="watched", tag=tag, seed=tag) for tag in range(2)]
    jobs += [tiny_job(method="three_level", size=64, stages=3), tiny_job(method="ncc_net")]
    cluster.run(study, jobs, fresh=True)
    assert {pid for pid, _ in diary()} == {worker.pid for worker in cluster.processes[1:]}

    locator, second = (study.stored(job).folder for job in with_first_stages(jobs)[2:4])
    assert locator.stat().st_mtime < second.stat().st_mtime
    (local := Study("demo", data, "local")).run(jobs)
    assert results(study, jobs) == results(local, jobs)


@pytest.mark.slow
def test_two_commands_and_a_local_one_share_a_store(
    cluster, study, data, tiny_job, diary, monkeypatch
):
    # These threads stand in for processes, which would not share torch's random numbers.
    turn = threading.Lock()

    def in_turn(function, *arguments):
        with turn:
            return function(*arguments)

    for name in ("check_model", "fingerprint", "execute"):
        monkeypatch.setattr(runner, name, partial(in_turn, getattr(runner, name)))
    jobs = [tiny_job(method="watched", tag=tag, seed=tag) for tag in range(4)]
    with ThreadPoolExecutor(2) as pool:
        commands = [
            pool.submit(cluster.run, Study("demo", data, study.out), order)
            for order in (jobs, jobs[2:] + jobs[:2])
        ]
        study.run(jobs[::-1])
    assert [command.result() for command in commands] == [None, None]
    assert sorted(tag for _, tag in diary()) == sorted(list(range(4)) * STEPS_PER_EPOCH)
    (alone := Study("demo", data, "alone")).run(jobs)
    assert results(study, jobs) == results(alone, jobs)


@pytest.mark.slow
def test_a_workers_error_arrives_as_a_message(cluster, study, tiny_job):
    due = [(tiny_job(imbalance=50), study.split("toy"), False)]  # past the caller's own check
    with pytest.raises(StudyError, match=r"^imbalance=50 needs a class.*On a worker at") as raised:
        dispatch.dispatch(due, study.store, "demo", cluster.address)
    assert "Traceback" not in str(raised.value)


@pytest.mark.slow
def test_a_worker_must_see_the_store_and_the_data(cluster, study, data, tiny_job):
    due = [(tiny_job(), study.split("toy"), False)]
    data.rename("moved")
    with pytest.raises(StudyError, match=r"Cannot see .*toy"):
        dispatch.dispatch(due, study.store, "demo", cluster.address)
    Path("moved").rename(data)
    # This path exists for both, but is another folder in each process.
    private = type(study.store)(Path("/proc/self/cwd"))
    with pytest.raises(StudyError, match="Cannot see /proc/self/cwd"):
        dispatch.dispatch(due, private, "demo", cluster.address)


@pytest.mark.slow
def test_a_worker_must_have_the_callers_code(cluster, study, tiny_job, monkeypatch):
    monkeypatch.setattr(loop, "REVISION", loop.REVISION + 1)
    with pytest.raises(StudyError, match="training code differs"):
        cluster.run(study, [tiny_job()])
    monkeypatch.setattr(dispatch, "VERSION", "99")
    with pytest.raises(StudyError, match=r"has rsstudy 0\..* Install rsstudy 99"):
        cluster.run(study, [tiny_job()])
    assert not (study.out / "runs").exists()


@pytest.mark.slow
def test_a_killed_workers_fresh_run_goes_on(cluster, study, tiny_job, diary):
    """The last test on this cluster, which it leaves with one worker."""
    jobs = [tiny_job(method="watched", tag=tag, seed=tag, epochs=2) for tag in range(3)]
    (run, *_) = study.run(jobs)
    expected = results(study, jobs)
    # What `fresh` must not reuse: an earlier result, and an earlier command's checkpoint.
    study.store.weights_path(run.record.run_id).write_bytes(b"stale")
    study.store.checkpoint_path(run.record.run_id).write_bytes(b"stale")
    Path("steps").write_text("")

    METHODS["watched"].fatal = STEPS_PER_EPOCH + 1
    cluster.run(study, jobs, fresh=True)
    assert len({pid for pid, tag in diary() if tag == 0}) == 2
    assert len(diary()) == 3 * 2 * STEPS_PER_EPOCH + 1
    assert results(study, jobs) == expected


def test_a_fresh_run_starts_anew_until_it_has_its_own_checkpoint(study):
    task = dispatch._Task(Order(None, None, study.store, "demo", True, "id", None, None), None)
    write_text(checkpoint := study.store.checkpoint_path("id"), "an earlier command's")
    os.utime(checkpoint, (0, 0))
    assert task.next_attempt().fresh
    assert task.next_attempt().fresh  # the worker died before it began
    checkpoint.unlink()
    assert task.next_attempt().fresh  # in the first epoch, when the old record is still there
    checkpoint.touch()
    assert not task.next_attempt().fresh


@pytest.mark.slow
def test_a_cluster_without_workers_says_so(study, tiny_job, tmp_path, capsys):
    with scheduled(tmp_path) as empty, ThreadPoolExecutor(1) as pool:
        with (
            dask.config.set({"rsstudy.worker-wait": "0.3s"}),
            pytest.raises(StudyError, match=r"has no workers\. Start one"),
        ):
            empty.run(study, [tiny_job()])
        assert "has no workers. Waiting up to 0.3s" in capsys.readouterr().err

        waiting = pool.submit(empty.run, study, [tiny_job()])
        while not waiting.done() and "Waiting" not in capsys.readouterr().err:
            time.sleep(0.05)
        empty.processes[0].kill()
        assert "Lost the scheduler" in str(waiting.exception())


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "tpc://127.0.0.1:{}", "127.0.0.1:x{}"])
def test_an_address_that_does_not_answer_is_named(study, tiny_job, monkeypatch, form):
    monkeypatch.setattr(dispatch, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:  # bound, but not listening
        closed.bind(("127.0.0.1", 0))
        address = form.format(closed.getsockname()[1])
        with pytest.raises(StudyError, match=f"No Dask scheduler answers at {address}"):
            Cluster(address, Path()).run(study, [tiny_job()])


def test_workers_train_the_folds_from_a_saved_model(cluster, data, trained, monkeypatch):
    start = untrained(Path("start"), ["b", "c"])
    options = {"settings": "epochs=1", "folds": 2, "start_from": start}
    monkeypatch.setenv("RSSTUDY_CACHE", "shared")
    there = train(data / "toy", "there", scheduler=cluster.address, **options)
    assert not trained
    monkeypatch.setenv("RSSTUDY_CACHE", "own")
    here = train(data / "toy", "here", **options)
    assert (there.held_out.probabilities == here.held_out.probabilities).all()
