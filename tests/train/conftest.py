"""A tiny training run, to start, watch and read."""

import json
import os
import subprocess
import time

import pytest
from safetensors import safe_open


class Run:
    """`maskwright train` of one spec into one folder. Arguments add to the command."""

    def __init__(self, run, program, spec, folder, arguments):
        self.run = run
        self.folder = folder
        self.command = [program, "-e", spec, "-d", folder, "evaluate.max_images=4", *arguments]
        self.environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        self.processes = []

    def train(self, *arguments, launcher=(), env=None, **options):
        environment = {**self.environment, **(env or {})}
        return self.run(*launcher, *self.command, *arguments, env=environment, **options).stderr

    def start(self, *arguments, env=None, launcher=(), **options):
        command = [
            str(part) for part in (*launcher, *self.command, "train.log_every=1", *arguments)
        ]
        environment = {**self.environment, **(env or {})}
        options.setdefault("stderr", subprocess.PIPE)
        process = subprocess.Popen(command, env=environment, text=True, **options)
        self.processes.append(process)
        return process

    def wait_for_step(self, process, step):
        while not any(line["step"] >= step for line in self.metrics()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)

    def metrics(self, key="step"):
        """The whole lines of metrics.jsonl that have `key`."""
        file = self.folder / "metrics.jsonl"
        lines = map(json.loads, file.read_text().split("\n")[:-1] if file.exists() else [])
        return [line for line in lines if key in line]

    def tensors(self, name="last"):
        with safe_open(self.folder / f"{name}.safetensors", "numpy") as file:
            return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118

    def bits(self, name="last"):
        return {key: hash(tensor.tobytes()) for key, tensor in self.tensors(name).items()}


@pytest.fixture
def new_run(run, bin_dir, tiny_spec, tmp_path):
    """new_run(*arguments, spec=tiny_spec): a Run in a fresh folder."""
    runs = []

    def make(*arguments, spec=tiny_spec):
        folder = tmp_path / f"run{len(runs)}"
        runs.append(Run(run, bin_dir / "maskwright-train", spec, folder, arguments))
        return runs[-1]

    yield make
    for process in (process for made in runs for process in made.processes):
        process.kill()
        process.wait()
        if process.stderr:
            process.stderr.close()
