"""Each part sees only the headers that it declares, and few ask which task it is."""

import json
import re
import shlex
import subprocess

import pytest

SOURCES = ("core", "data", "runtime", "eval", "models", "losses", "export", "train", "tasks", "cli")


@pytest.mark.parametrize(
    ("source", "allowed", "wrong"),
    [
        ("core/threads.cpp", "maskwright/core/spec.h", "maskwright/data/image/image.h"),
        ("data/loader.cpp", "maskwright/data/masks/rle.h", "maskwright/runtime/predict.h"),
        ("runtime/draw.cpp", "maskwright/data/image/image.h", "maskwright/data/dataset.h"),
        ("runtime/draw.cpp", "opencv2/core/version.hpp", "c10/macros/Macros.h"),
        ("eval/score.cpp", "maskwright/runtime/detections.h", "maskwright/train/run/progress.h"),
        ("losses/detection.cpp", "c10/macros/Macros.h", "maskwright/models/widths.h"),
        ("models/model.cpp", "maskwright/core/error.h", "maskwright/train/train.h"),
    ],
)
def test_a_wrong_include_fails_to_build(bin_dir, source, allowed, wrong):
    commands = json.loads((bin_dir.parent / "compile_commands.json").read_text())
    (entry,) = [one for one in commands if one["file"].endswith(f"/{source}")]
    command = shlex.split(entry["command"])[:1] + re.findall(r"-(?:I|std=)\S+", entry["command"])
    command += [f"-isystem{folder}" for folder in re.findall(r"-isystem (\S+)", entry["command"])]

    def preprocess(header):
        options = {"input": f"#include <{header}>\n", "capture_output": True, "text": True}
        return subprocess.run([*command, "-M", "-xc++", "-"], cwd=entry["directory"], **options)

    assert preprocess(allowed).returncode == 0
    refused = preprocess(wrong)
    assert refused.returncode != 0 and wrong in refused.stderr


def files_that_match(root, pattern):
    files = (file for folder in SOURCES for file in (root / folder).rglob("*"))
    code = (file for file in files if file.suffix in (".h", ".cpp", ".cu", ".cuh"))
    return sorted(str(one.relative_to(root)) for one in code if re.search(pattern, one.read_text()))


def test_no_include_goes_round_the_parts(root):
    assert files_that_match(root, r'#include\s*("|<[^>]*\.\./)') == []


def test_few_files_name_the_kind_of_task(root):
    naming = files_that_match(root, r"\bTaskKind\b")
    assert "core/task.h" in naming and len(naming) <= 8, naming
