#!/usr/bin/env python3
"""Trains every variant on every data set, and prints a JSON line for each run.

    bench/accuracy.py --data A B --variant old 'old/bin/maskwright train' \\
        --variant fast 'maskwright train model.preset=fast' --seeds 3

A data folder holds images/, train.json and val.json. `seconds` is the whole command's time, and
means something only with --jobs 1. The figures are those of the last weights.
"""

import argparse
import json
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

FIGURES = ("step", "AP", "mask_AP", "boundary_AP", "val_loss")


def train(name: str, command: str, data: Path, seed: int, runs: Path) -> dict[str, Any]:
    run = runs / f"{data.name}-{name}-{seed}"
    sources = {
        side: {"annotations": str(data / f"{side}.json"), "images": str(data / "images")}
        for side in ("train", "val")
    }
    spec = runs / f"{run.name}.yaml"
    spec.write_text(json.dumps({"seed": seed, "data": sources}))
    start = time.monotonic()
    words = [*shlex.split(command), "-e", str(spec), "-d", str(run)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    result: dict[str, Any] = {"data": data.name, "variant": name, "seed": seed}
    result["seconds"] = round(time.monotonic() - start, 1)
    if done.returncode != 0:
        return result | {"fault": done.stderr[-400:]}
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    last = [line for line in lines if "AP" in line][-1]
    return result | {key: round(last[key], 4) for key in FIGURES if key in last}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, nargs="+", required=True)
    parser.add_argument(
        "--variant", nargs=2, action="append", required=True, metavar=("NAME", "COMMAND")
    )
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--runs", type=Path, default=Path("runs/accuracy"))
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for seed in range(arguments.seeds):
            for name, command in arguments.variant:
                for data in arguments.data:
                    job = pool.submit(train, name, command, data.resolve(), seed, arguments.runs)
                    job.add_done_callback(lambda done: print(json.dumps(done.result()), flush=True))


if __name__ == "__main__":
    main()
