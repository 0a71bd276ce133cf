#!/usr/bin/env python3
"""Times maskwright-score beside other COCO evaluators, files to figures, and prints a table.

Every run is a fresh process on the same cores. Ours is timed whole, and with masks it scores the
boxes too; the others are timed after their imports, on one kind alone.
Install them with `pip install -r bench/requirements.txt`.
"""

import argparse
import contextlib
import hashlib
import importlib
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OURS = "maskwright-score"
# Each package's annotation and evaluator classes.
PEERS = {
    "ultrafast-pycocotools": ("ultrafast_pycocotools:COCO", "ultrafast_pycocotools:COCOeval"),
    "hotcoco": ("hotcoco:COCO", "hotcoco:COCOeval"),
    "faster-coco-eval": ("faster_coco_eval:COCO", "faster_coco_eval:COCOeval_faster"),
    "pycocotools": ("pycocotools.coco:COCO", "pycocotools.cocoeval:COCOeval"),
}
SLOW_PEERS = ("faster-coco-eval", "pycocotools")
KINDS = {"boxes": "bbox", "masks": "segm"}


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    figures: list[float]
    megabytes: float = 0


def run_peer_here(peer: str, job: Path, kind: str) -> None:
    paths = (path.split(":") for path in PEERS[peer])
    coco, cocoeval = (getattr(importlib.import_module(module), name) for module, name in paths)
    start, cpu_start = time.perf_counter(), time.process_time()
    with contextlib.redirect_stdout(sys.stderr):
        truth = coco(str(job / "truth.json"))
        evaluator = cocoeval(truth, truth.loadRes(str(job / f"{kind}.json")), KINDS[kind])
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    times = [time.perf_counter() - start, time.process_time() - cpu_start]
    (job / "figures.json").write_text(json.dumps([*times, list(evaluator.stats)[:12]]))


def measure(tool: str, program: Path, job: Path, kind: str) -> Run:
    figures = job / "figures.json"
    command: list[str | Path] = [sys.executable, __file__, "--peer", tool, str(job), kind]
    if tool == OURS:
        command = [program, "--truth", job / "truth.json", "--results", job / f"{kind}.json"]
        command += ["--json", figures]
    log = job / "log.txt"
    with log.open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{tool} failed:\n{log.read_text()}")
    written = json.loads(figures.read_text())
    if tool == OURS:
        values = list(written.values())[12:24] if kind == "masks" else list(written.values())[:12]
        written = [seconds, usage.ru_utime + usage.ru_stime, values]
    return Run(written[0], written[1], written[2], usage.ru_maxrss / 1024)


def cells(runs: list[Run]) -> str:
    seconds = statistics.median(run.seconds for run in runs)
    cpu_seconds = statistics.median(run.cpu_seconds for run in runs)
    return f"{seconds:.2f} | {cpu_seconds:.2f} | {max(run.megabytes for run in runs):.0f}"


def make_job(shapes: list[Path], folder: Path) -> None:
    """Keeps the job of an earlier run, if that was made whole from the same shapes."""
    stamp = folder / "shapes.sha256"
    wanted = hashlib.sha256(b"".join(file.read_bytes() for file in shapes)).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    stamp.unlink(missing_ok=True)
    generate: list[str | Path] = [sys.executable, ROOT / "bench/make_scoring_job.py", *shapes]
    subprocess.run([*generate, "-o", folder, "--copies", "1", "10"], check=True)
    stamp.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("data", type=Path, nargs="?", help="holds COCO's train.json and val.json")
    source.add_argument("--shapes", type=Path, nargs="+", help="other COCO files with polygons")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/scoring-job", help="3 GB")
    parser.add_argument("--program", type=Path, default=ROOT / "build/bin" / OURS)
    parser.add_argument("--repeats", type=int, default=5, help="the slow peers run once")
    parser.add_argument("--quick", action="store_true", help="leave out the slow peers")
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.peer:
        run_peer_here(arguments.peer[0], Path(arguments.peer[1]), arguments.peer[2])
        return
    if not arguments.data and not arguments.shapes:
        parser.error("give a data folder, or --shapes")
    shapes = arguments.shapes or [arguments.data / "train.json", arguments.data / "val.json"]
    if missing := [file for file in shapes if not file.is_file()]:
        parser.error(f"{missing[0]}: no such file")
    folder = arguments.folder
    make_job(shapes, folder)

    rows = [(OURS, "x1"), *((peer, "x1") for peer in PEERS), (OURS, "x10")]
    rows = [row for row in rows if not (arguments.quick and row[0] in SLOW_PEERS)]
    runs: dict[tuple[str, str, str], list[Run]] = {}
    # In turns, so that a busy spell slows all alike.
    turns = [row for row in rows if row[0] not in SLOW_PEERS] * arguments.repeats
    for tool, size in turns + [row for row in rows if row[0] in SLOW_PEERS]:
        for kind in KINDS:
            run = measure(tool, arguments.program, folder / size, kind)
            runs.setdefault((tool, size, kind), []).append(run)

    print(f"{len(os.sched_getaffinity(0))} cores; medians of {arguments.repeats} runs\n")
    print("| | boxes: s | CPU s | MB | masks: s | CPU s | MB | largest difference from ours |")
    print("| --- |" + " ---: |" * 7)
    for tool, size in rows:
        name = f"**{tool}**" if size == "x1" else f"{tool}, ten times the job"
        difference = ""
        if tool != OURS:
            name = f"{tool} {importlib.metadata.version(tool)}"
            pairs = (
                zip(
                    runs[tool, size, kind][0].figures,
                    runs[OURS, size, kind][0].figures,
                    strict=True,
                )
                for kind in KINDS
            )
            difference = f"{max(abs(a - b) for pair in pairs for a, b in pair):.0e}"
        measured = " | ".join(cells(runs[tool, size, kind]) for kind in KINDS)
        print(f"| {name} | {measured} | {difference} |")


if __name__ == "__main__":
    main()
