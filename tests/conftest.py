"""Fixtures for the end-to-end tests, which run the built programs as a user would."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("MASKWRIGHT_BUILD_DIR", ROOT / "build")).resolve()

# Under pytest-xdist each core has a worker, so LibTorch and BLAS get one thread in each.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def run_program(program, *arguments, status=0, **options):
    """Runs a program, checks its exit status and returns it with `stdout` and `stderr` as text."""
    command = [str(part) for part in (program, *arguments)]
    options.setdefault("timeout", 1800)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == status, f"{' '.join(command)}\n{done.stdout}\n{done.stderr}"
    return done


@pytest.fixture(scope="session")
def root():
    """The repository."""
    return ROOT


@pytest.fixture(scope="session")
def bin_dir():
    """The folder of the built programs."""
    return BUILD / "bin"


@pytest.fixture(scope="session")
def run():
    """run(program, *arguments, status=0, cwd=..., env=...), for any program."""
    return run_program


@pytest.fixture(scope="session")
def maskwright(bin_dir):
    """maskwright("score", "--truth", path, ..., status=0, cwd=..., env=...)."""
    return lambda *arguments, **options: run_program(bin_dir / "maskwright", *arguments, **options)


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("install")
    run_program("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def build_project():
    """Builds another CMake project with the compiler and LibTorch of the main build."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    names = "CMAKE_CXX_COMPILER|CMAKE_CXX_COMPILER_LAUNCHER|MASKWRIGHT_TORCH_DIR"
    settings = [f"-D{line}" for line in re.findall(rf"^(?:{names}):.*", cache, re.MULTILINE)]

    def build(source, folder, *options, target="all"):
        run_program("cmake", "-S", source, "-B", folder, "-G", "Ninja", *settings, *options)
        run_program("cmake", "--build", folder, "--target", target, "-j", 2, timeout=3600)
        return folder

    return build


@pytest.fixture(scope="session")
def build_against_installation(build_project, prefix):
    return lambda *arguments: build_project(*arguments, f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.fixture(scope="session")
def shared():
    """Real data sets and TAO specs, which their terms keep out of the repository."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared")
    return folder


@pytest.fixture(scope="session")
def shapes(maskwright, tmp_path_factory):
    """A generated data set: images/, train.json and val.json. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("shapes")
    maskwright("shapes", "-o", folder)
    return folder


@pytest.fixture(scope="session")
def tiny_spec(shapes):
    """The spec of a tiny Mask R-CNN on `shapes`. It trains two steps; override what you need."""
    return Path(shutil.copy(ROOT / "tests/support/tiny.yaml", shapes))


@pytest.fixture(scope="session")
def trained_model(maskwright, shapes, tiny_spec):
    """A checkpoint of `tiny_spec`, trained until it detects `shapes` with confidence.

    It is kept in the build folder until the code, its spec or its data change.
    """
    recipe = ["train.steps=400", "train.batch_size=4", "train.learning_rate=0.002"]
    inputs = tiny_spec.read_bytes() + (shapes / "train.json").read_bytes() + str(recipe).encode()
    for code in ("bin/maskwright", "lib/libmaskwright.so", "lib/libmaskwright_runtime.so"):
        inputs += (BUILD / code).read_bytes()
    folder = BUILD / "test-cache" / hashlib.sha256(inputs).hexdigest()[:16]
    for stale in set(folder.parent.glob("*")) - {folder}:
        shutil.rmtree(stale, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "model.safetensors"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not model.exists():
            shutil.rmtree(folder / "run", ignore_errors=True)
            maskwright("train", "-e", tiny_spec, "-d", folder / "run", *recipe)
            shutil.copy(folder / "run/last.safetensors", folder / "copy")
            (folder / "copy").rename(model)
    return model
