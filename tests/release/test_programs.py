"""Programs written against a release build and run, unchanged, against today's installation."""

import re

import onnx
import pytest

ASK = """
set(PACKAGE_FIND_VERSION {wanted})
set(PACKAGE_FIND_VERSION_MAJOR {major})
set(PACKAGE_FIND_VERSION_MINOR {minor})
include("{file}")
message("${{PACKAGE_VERSION}} ${{PACKAGE_VERSION_COMPATIBLE}}")
"""


def test_the_examples_of_a_release(run, build_against_installation, release, stored):
    built = build_against_installation(release.parent, stored / "bin", f"-DRELEASE={release.name}")

    found = run(built / "example-predict", "pruned.safetensors", "images/val/0041.png", "a.png")
    assert float(found.stdout.split()[1]) > 0.8

    stopped = run(built / "example-callback", "spec.yaml", "stopped", 1000, "train.steps=50")
    assert stopped.stdout.splitlines()[-1] == "stopped at step 1"

    printed = run(built / "example-backbone", "spec.yaml", "own").stdout
    before, after = map(int, re.search(r"parameters (\d+) (\d+)", printed).groups())
    assert after < before
    onnx.checker.check_model("own/slimnet.onnx")

    printed = run(built / "example-loop", "spec.yaml", "looped", "train.steps=12").stdout
    losses = [float(line.split()[3]) for line in printed.splitlines()]
    assert min(losses[-4:]) < losses[0]

    assert "box 1 suppressed, pooled from level 2" in run(built / "example-roi_ops").stdout


def test_a_releases_headers_are_all_installed(release, prefix):
    for header in (release / "public-headers.txt").read_text().split():
        assert (prefix / "include/maskwright" / header).exists()


@pytest.mark.parametrize("later", ["0.9.0", "1.0.0", "12.3.4"])
def test_asking_for_a_release_accepts_every_later_version(run, release, prefix, tmp_path, later):
    (file,) = prefix.rglob("maskwright-config-version.cmake")
    own = re.search(r'set\(PACKAGE_VERSION "(.*)"\)', file.read_text())[1]
    major, minor, _ = release.name[1:].split(".")
    changed = tmp_path / "version.cmake"
    changed.write_text(file.read_text().replace(own, later))
    script = tmp_path / "ask.cmake"
    script.write_text(ASK.format(wanted=f"{major}.{minor}", major=major, minor=minor, file=changed))
    assert run("cmake", "-P", script).stderr.split() == [later, "TRUE"]
