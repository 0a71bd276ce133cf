"""Builds the wheel for pip, as PEP 517 lays down.

`pip wheel .` sets up and builds for all GPUs. `-C build-dir=DIR` packs a finished build as it is.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bundle import bundle

ROOT = Path(__file__).resolve().parents[2]
Settings = dict[str, str] | None

COMMANDS = """\
[console_scripts]
maskwright = maskwright.__main__:main
maskwright-evaluate = maskwright.__main__:evaluate
maskwright-score = maskwright.__main__:score
maskwright-train = maskwright.__main__:train
"""


def stated(file: str, pattern: str) -> str:
    return re.findall(pattern, (ROOT / file).read_text(encoding="utf-8"))[0]


VERSION = stated("CMakeLists.txt", r"project\(maskwright VERSION (\S+)")
NAME = f"maskwright-{VERSION}"


def metadata() -> str:
    torch = stated("scripts/setup", r"torch_version=(\S+)")
    return f"""\
Metadata-Version: 2.1
Name: maskwright
Version: {VERSION}
Summary: Trains, evaluates, prunes and exports Mask R-CNN and UNet
License: Apache-2.0
Requires-Python: >=3.10
Requires-Dist: certifi
Requires-Dist: imageio-ffmpeg
Requires-Dist: numpy
Requires-Dist: torch=={torch}
Description-Content-Type: text/markdown

{(ROOT / "README.md").read_text(encoding="utf-8")}"""


def build() -> Path:
    # The scripts have a Python environment of their own, which pip's for this build would hide.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables.setdefault("MASKWRIGHT_CUDA", "ON")
    subprocess.run([ROOT / "scripts/build", "-DMASKWRIGHT_ALL_GPUS=ON"], env=variables, check=True)
    return ROOT / "build"


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    return ["patchelf", "wheel"]


def prepare_metadata_for_build_wheel(folder: str, config_settings: Settings = None) -> str:
    info = Path(folder, f"{NAME}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(metadata(), encoding="utf-8")
    (info / "entry_points.txt").write_text(COMMANDS)
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: maskwright\nRoot-Is-Purelib: false\nTag: {tag()}\n"
    )
    shutil.copy(ROOT / "LICENSE", info)
    return info.name


def tag() -> str:
    """It needs the C library that it was built with, or a later one, and no particular Python."""
    return f"py3-none-manylinux_{platform.libc_ver()[1].replace('.', '_')}_{platform.machine()}"


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    finished = (config_settings or {}).get("build-dir")
    built = Path(finished).resolve() if finished else build()
    with tempfile.TemporaryDirectory() as stage:
        package = Path(stage, "maskwright")
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "python/maskwright", package, ignore=caches)
        bundle(built, package / "native")
        prepare_metadata_for_build_wheel(stage)
        pack = [sys.executable, "-m", "wheel", "pack", stage, "--dest-dir", wheel_directory]
        subprocess.run(pack, check=True)
    return f"{NAME}-{tag()}.whl"


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    archive = Path(sdist_directory, f"{NAME}.tar.gz").resolve()
    with tempfile.TemporaryDirectory() as stage:
        info = Path(stage, "PKG-INFO")
        info.write_text(metadata(), encoding="utf-8")
        options = [f"--prefix={NAME}/", f"--add-file={info}", f"--output={archive}"]
        subprocess.run(["git", "archive", *options, "HEAD"], cwd=ROOT, check=True)
    return archive.name
