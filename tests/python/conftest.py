"""The wheel, packed from the build and installed as pip installs it."""

import fcntl
import importlib
import os
import sys

import pytest


@pytest.fixture(scope="session")
def wheel(root, bin_dir, run, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "wheel"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(folder.glob("*.whl")):
            path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # For patchelf.
            options = ["--no-deps", "--no-build-isolation", "-w", folder]
            options += ["--config-settings", f"build-dir={bin_dir.parent}"]
            run(
                sys.executable,
                "-m",
                "pip",
                "wheel",
                *options,
                root,
                env=os.environ | {"PATH": path},
            )
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="session")
def site(wheel, run, tmp_path_factory):
    """A folder of packages that holds ours alone, so torch is elsewhere."""
    folder = tmp_path_factory.mktemp("site")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, wheel)
    return folder


@pytest.fixture(scope="session")
def mw(site):
    sys.path.insert(0, str(site))
    yield importlib.import_module("maskwright")
    sys.path.remove(str(site))
