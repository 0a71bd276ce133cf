"""Several ranks on the CPU, over Gloo on the loopback interface."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python")
# One plain step, so that the change of the weights is the gradient.
ONE_STEP = (
    "train.steps=1",
    "train.optimizer=sgd",
    "train.learning_rate=0.001",
    "model.freeze_bn=false",
    "evaluate.max_images=9",
)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_two_ranks_under_torchrun_are_one_process(new_run, trained_model):
    alone, pair = (new_run(*ONE_STEP, f"model.pretrained={trained_model}") for _ in range(2))
    alone.train("train.batch_size=4")
    address = ("--master-addr=127.0.0.1", f"--master-port={free_port()}")
    printed = pair.train("train.batch_size=2", launcher=(*TORCHRUN, *address))
    assert printed.count("on 2 x CPU") == 1

    for name in ("loss", "gradient_norm"):
        assert pair.metrics("loss")[0][name] == pytest.approx(alone.metrics("loss")[0][name], 1e-4)
    theirs = pair.tensors()
    for name, tensor in alone.tensors().items():  # The momentum, which is the gradient, too.
        assert np.abs(theirs[name] - tensor).max() <= 1e-3 * np.abs(tensor).max() + 1e-7, name
    assert alone.metrics("AP")[0]["mask_AP"] > 0.48
    assert pair.metrics("AP") == [pytest.approx(alone.metrics("AP")[0], abs=1e-4)]


def test_a_run_goes_on_with_another_number_of_ranks(new_run):
    steady = ("train.schedule=constant", "train.warmup_steps=0", "train.log_every=1")
    alone, mixed = (new_run(*steady, "train.optimizer=sgd") for _ in range(2))
    alone.train("train.steps=3", "train.batch_size=4")
    mixed.train("train.steps=2", "--gpus", 2)
    mixed.train("train.steps=3", "train.batch_size=4", env={"WORLD_SIZE": "1"})
    losses = [[line["loss"] for line in run.metrics("loss")] for run in (alone, mixed)]
    assert losses[1] == pytest.approx(losses[0], rel=0.01)


def start_pair(run, *arguments):
    """Returns rank 0, and a function that signals rank 1."""
    process = run.start("train.steps=1000000", "--gpus", 2, *arguments)
    run.wait_for_step(process, 2)
    child = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
    return process, lambda number: os.kill(child, number)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_hung_rank_stops_the_other(new_run, number):
    process, signal_other = start_pair(new_run(), "train.peer_timeout=10")
    signal_other(number)
    assert "another rank has ended" in process.communicate(timeout=120)[1]
    assert process.returncode == 1


def test_a_signal_to_one_rank_saves_and_stops_both(new_run):
    run = new_run()
    process, signal_other = start_pair(run)
    signal_other(signal.SIGTERM)
    printed = process.communicate(timeout=120)[1]
    assert f"saved at step {run.metrics()[-1]['step']};" in printed
    assert "another rank" not in printed


def test_the_steps_before_a_ranks_death_are_saved(new_run):
    run = new_run()
    process, signal_other = start_pair(run)
    signal_other(signal.SIGKILL)
    assert "stopped and saved at step" in process.communicate(timeout=120)[1]
    assert run.tensors()


def test_a_rank_that_dies_while_starting_is_not_waited_for(new_run):
    process = new_run().start("--gpus", 2)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    while not children.read_text():
        pass
    os.kill(int(children.read_text()), signal.SIGKILL)
    assert "rank 1 ended while it was starting" in process.communicate(timeout=60)[1]


def launched(rank, address, port):
    place = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": address, "MASTER_PORT": port}
    return {name: str(value) for name, value in place.items()} | {"LOCAL_RANK": "0"}


def test_faults_in_starting_have_their_own_messages(new_run):
    run = new_run("train.peer_timeout=2")
    with socket.create_server(("", 0), family=socket.AF_INET) as taken:
        env = launched(0, "127.0.0.1", taken.getsockname()[1])
        assert "already in use" in run.train(env=env, status=2)
    assert "could not meet the other ranks" in run.train(env=env, status=1)
    assert "--gpus is 8, but a launcher" in run.train("--gpus", 8, env=env, status=2)


@pytest.fixture
def two_hosts(run):
    """Two network namespaces and a cable. On Debian, a host's own name is 127.0.1.1."""
    names = [f"maskwright-{os.getpid()}-{side}" for side in range(2)]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode:
        pytest.skip("needs iproute2 and the right to make network namespaces")
    try:
        run("ip", "netns", "add", names[1])
        cable = ("type", "veth", "peer", "name", "cable", "netns", names[1])
        run("ip", "-n", names[0], "link", "add", "cable", *cable)
        for side, name in enumerate(names):
            run("ip", "-n", name, "address", "add", f"10.9.8.{side + 1}/24", "dev", "cable")
            for link in ("lo", "cable"):
                run("ip", "-n", name, "link", "set", link, "up")
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


def test_ranks_on_two_hosts_find_each_other(new_run, two_hosts):
    run = new_run("train.peer_timeout=30")
    other = run.start(env=launched(1, "10.9.8.1", 29500), launcher=two_hosts[1])
    assert "on 2 x CPU" in run.train(env=launched(0, "127.0.1.1", 29500), launcher=two_hosts[0])
    assert other.wait(60) == 0


def test_a_fault_in_the_input_is_every_ranks(new_run):
    printed = new_run("data.val.annotations=absent.json").train("--gpus", 2, status=2)
    assert "absent.json" in printed
    assert "another rank" not in printed
