"""scripts/setup-onnxruntime, with its downloads mocked."""

import os

import pytest

MOCKS = {
    "micromamba": "d=$5/include/onnxruntime/core/session; mkdir -p $d; : >$d/onnxruntime_cxx_api.h",
    "python3": "touch onnxruntime-1.whl",
    "cmake": "mkdir -p onnxruntime/capi; cd onnxruntime; touch LICENSE ThirdPartyNotices.txt\n"
    "cd capi; echo new >libonnxruntime.so.1.30.0\n"
    "for p in cuda tensorrt shared; do : >libonnxruntime_providers_$p.so; done",
}


@pytest.fixture
def set_up(root, run, tmp_path):
    """Gives what a linked program would load."""
    (tmp_path / "bin").mkdir()
    for name, body in MOCKS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / "bin" / name).chmod(0o755)

    def attempt(*flags):
        path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
        run(root / "scripts/setup-onnxruntime", *flags, "ort", cwd=tmp_path, env={"PATH": path})
        moved = (tmp_path / "ort").rename(tmp_path / "moved")
        return (moved / "lib/libonnxruntime.so.1").read_text()

    return attempt


@pytest.fixture
def earlier(tmp_path):
    for folder in ("include", "lib"):
        (tmp_path / "ort" / folder).mkdir(parents=True)
    (tmp_path / "ort/include/onnxruntime_cxx_api.h").touch()
    return tmp_path / "ort/lib"


def test_a_new_folder_has_the_soname(set_up):
    assert set_up() == "new\n"


def test_an_earlier_folder_gets_it_without_a_download(set_up, earlier):
    (earlier / "libonnxruntime.so").write_text("old")
    assert set_up() == "old"


def test_a_library_that_has_that_name_stays(set_up, earlier):
    (earlier / "libonnxruntime.so.1").write_text("own")
    (earlier / "libonnxruntime.so").symlink_to("libonnxruntime.so.1")
    assert set_up() == "own"


def test_the_gpu_library_takes_the_place_of_the_cpu_s(set_up, earlier, tmp_path):
    (earlier / "libonnxruntime.so").write_text("old")
    assert set_up("--gpu") == "new\n"
    assert (tmp_path / "moved/lib/libonnxruntime_providers_cuda.so").exists()
