"""What a user gets who has only the wheel."""

import csv
import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest
from PIL import Image

SYSTEM = r"ld-linux.*|lib(c|m|dl|rt|pthread|util|resolv|stdc\+\+|gcc_s|z)[.-].*"


@pytest.fixture
def venv(wheel, run, tmp_path):
    """venv(*packages): a new environment with the wheel and links to those packages."""

    def make(*packages):
        folder = tmp_path / "a venv"
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        run(sys.executable, "-m", "pip", "--python", folder, "install", "--no-deps", wheel)
        ours = Path(importlib.util.find_spec("numpy").origin).parent.parent
        for name in packages:
            if (ours / name).exists():
                (next(folder.glob("lib/*/site-packages")) / name).symlink_to(ours / name)
        return folder

    return make


def test_it_is_small_and_typed(wheel, site):
    assert wheel.stat().st_size < 60e6
    assert (site / "maskwright/py.typed").exists()


def test_three_commands_need_no_more_of_the_system_than_libc(
    venv, run, tiny_spec, trained_model, shapes, tmp_path
):
    folder = venv("torch", "nvidia", "imageio_ffmpeg")
    bare = {"env": {"PATH": str(folder / "bin"), "HOME": str(tmp_path)}, "cwd": tmp_path}
    for program in folder.glob("lib/*/site-packages/maskwright/native/bin/*"):
        loaded = run("/usr/bin/ldd", program, env={}).stdout
        assert "not found" not in loaded
        outside = re.findall(r"(\S+) => (?:/usr)?/lib", loaded)
        assert "libc.so.6" in outside
        assert [name for name in outside if not re.fullmatch(SYSTEM, name)] == []

    run("maskwright", "train", "-e", tiny_spec, "-d", "run", **bare)
    assert (tmp_path / "run/last.safetensors").exists()
    frames = ["-pattern_type", "glob", "-i", shapes / "images/val/*.png", "-frames:v", 6]
    run("ffmpeg", *frames, tmp_path / "clip.mp4")
    run("maskwright", "inference", "-m", trained_model, "-i", "clip.mp4", "-o", "out", **bare)
    counts = list(csv.DictReader((tmp_path / "out/counts.csv").open()))
    assert len(counts) == 6 and sum(int(row["total"]) for row in counts) > 3
    assert (tmp_path / "out/overlays/clip.mp4").exists()
    assert "--truth" in run("maskwright-score", "--help", **bare).stdout


def test_an_export_predicts_without_torch(venv, run, maskwright, trained_model, shapes, tmp_path):
    folder = venv("numpy", "numpy.libs")
    bare = {"env": {"PATH": str(folder / "bin")}, "cwd": tmp_path}
    maskwright("export", "-m", trained_model, "-o", tmp_path / "model.onnx")
    Image.open(min(shapes.glob("images/val/*"))).save(tmp_path / "photo.bmp")
    program = """if True:
        import maskwright
        print(len(maskwright.load("model.onnx").predict("photo.bmp")))
        print(open("/proc/self/maps").read())"""
    count, _, loaded = run("python", "-c", program, **bare).stdout.partition("\n")
    assert "native/lib/libonnxruntime" in loaded and "libtorch" not in loaded

    run("maskwright", "inference", "-m", "model.onnx", "-i", "photo.bmp", "-o", "out", **bare)
    assert len(list(csv.DictReader((tmp_path / "out/objects.csv").open()))) == int(count) > 0
    assert "without torch" in run("maskwright", "train", ".", "-d", "r", status=2, **bare).stderr
    refused = run("maskwright", "evaluate", "-m", trained_model, status=2, **bare)
    assert "needs libmaskwright.so and LibTorch" in refused.stderr


def test_a_cpp_program_builds_against_it(venv, run, trained_model, tmp_path):
    python = venv("torch", "nvidia") / "bin/python"
    prefix = run(python, "-c", "import maskwright; print(maskwright.cmake_prefix_path)").stdout
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.22)
        project(user CXX)
        find_package(maskwright REQUIRED)
        add_executable(user user.cpp)
        target_link_libraries(user PRIVATE maskwright::maskwright)
    """)
    (tmp_path / "user.cpp").write_text("""
        #include <opencv2/imgproc.hpp>
        #include <iostream>
        #include <maskwright/runtime/open_model.h>
        #include <maskwright/runtime/predict.h>
        #include <maskwright/train/train.h>
        int main(int argc, char** argv) {
          if (argc != 2) maskwright::train({}, {});
          cv::Mat image(128, 128, CV_8UC3, cv::Scalar(40, 40, 40));
          cv::circle(image, {64, 64}, 20, {250, 200, 60}, cv::FILLED);
          std::cout << predict(*maskwright::open_model(argv[1]), image).detections.at(0).box.width;
        }
    """)
    run("cmake", "-G", "Ninja", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix.strip()}", cwd=tmp_path)
    run("cmake", "--build", "b", cwd=tmp_path)
    assert 30 < float(run(tmp_path / "b/user", trained_model).stdout) < 50
    assert "/usr/include/opencv" not in (tmp_path / "b/build.ninja").read_text()


def test_the_notebook_runs_and_shows_progress_and_a_picture(root, site, tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    notebook = nbformat.read(root / "examples/quickstart.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=1200)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("400/400" in output.get("text", "") for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert len((tmp_path / "out/objects.csv").read_text().splitlines()) > 40
