import json
import math
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ._arguments import Overrides, PathLike, flag_words, override_words, path_word
from ._process import run


@dataclass(frozen=True)
class Progress:
    """A line of metrics.jsonl, or that a checkpoint has reached the disk."""

    kind: Literal["training", "evaluation", "checkpoint"]
    step: int
    steps: int
    steps_per_epoch: int
    seconds_left: float
    values: dict[str, float]
    """loss, learning_rate and so on, or an evaluation's figures."""
    checkpoint: Path | None
    """Holds this step until the callback returns."""


@dataclass(frozen=True)
class TrainResult:
    step: int
    finished: bool
    """False if the callback or a signal stopped the run. The same call resumes it."""
    last: Path | None
    best: Path | None
    figures: dict[str, float]
    """Of the last evaluation."""


def fields_of(line: bytes, run_dir: Path) -> dict[str, Any]:
    fields = json.loads(line)
    for key in fields.keys() & {"checkpoint", "last", "best"}:
        fields[key] = run_dir / fields[key] if fields[key] else None
    for key in fields.keys() & {"values", "figures"}:
        fields[key] = {name: math.nan if one is None else one for name, one in fields[key].items()}
    return fields


def train(
    data: PathLike | None = None,
    run_dir: PathLike = "run",
    *,
    spec: PathLike | None = None,
    overrides: Overrides = None,
    gpus: int = 1,
    callback: Callable[[Progress], bool | None] | None = None,
) -> TrainResult:
    """Trains on a folder of labelled images, a label file or a spec, or resumes `run_dir`.

    The run waits for `callback`, and saves and stops if that returns False or raises, as it does at
    Ctrl-C.
    """
    ours, theirs = socket.socketpair()
    pending = bytearray()
    results = []

    def hear(received: bytes) -> None:
        pending.extend(received)
        if not pending.endswith(b"\n"):  # No line follows one that is not answered yet.
            return
        fields = fields_of(bytes(pending), Path(run_dir))
        pending.clear()
        if fields["kind"] == "result":
            del fields["kind"]
            results.append(TrainResult(**fields))
        else:
            answer = callback(Progress(**fields)) if callback else None
            ours.sendall(b"y" if answer is None or answer else b"n")

    with ours, theirs:
        flags = {"run_dir": run_dir, "spec": spec, "gpus": gpus, "listener": theirs.fileno()}
        labels = [] if data is None else [path_word(data)]
        run(
            ["train", *labels, *override_words(overrides), *flag_words(flags)], (ours, theirs, hear)
        )
    return results[0]
