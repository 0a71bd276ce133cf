"""What scripts/setup chooses, on a machine whose apt, pip, driver and compiler are mocks."""

import shutil

import pytest

REAL_TOOLS = "bash cat cp dirname env grep ln mkdir mktemp mv realpath rm sed sort touch"

# Installing torch makes a LibTorch that names the CUDA version it was built for.
PYTHON = """
if [[ $2 == venv ]]; then mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; cp "$0" "$3/bin/pip"; fi
lib=$MASKWRIGHT_CACHE_DIR/venv/lib/python3/site-packages/torch/lib
case $* in
  *torch==*+cu12*) mkdir -p "$lib"; echo libcudart.so.12 >"$lib/libtorch_cuda.so" ;;&
  *torch==2.11.0) mkdir -p "$lib"; echo libcudart.so.13 >"$lib/libtorch_cuda.so" ;;&
  *torch==*) touch "$lib/libtorch_cpu.so" ;;
  *cuda-toolkit*) mkdir -p "$MASKWRIGHT_CACHE_DIR/cuda/nvidia/cu13/lib" ;;
esac
"""


class Machine:
    def __init__(self, folder, script, run):
        self.folder, self.script, self.run = folder, script, run
        (folder / "bin").mkdir()
        for tool in REAL_TOOLS.split():
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        self.mock("id", "echo 1000")
        self.mock("sudo", '"$@"')
        self.mock("apt-get", f'printf "%s\\n" "$@" >>{folder}/installed')
        self.mock("apt-cache", "echo Candidate: 1")
        self.mock("dpkg-query", f'grep -qxF -e "$4" {folder}/installed && echo installed')
        self.mock("python3", PYTHON)
        self.mock("curl", "exit 6")
        self.mock("readelf", 'cat "$2"')

    def mock(self, name, body):
        file = self.folder / "bin" / name
        file.write_text(f'#!/bin/bash\necho {name} "$@" >>{self.folder}/calls\n{body}\n')
        file.chmod(0o755)

    def setup(self, status=0, **variables):
        """Returns its messages, the commands that it ran and the environment that it wrote."""
        (self.folder / "calls").write_text("")
        cache = self.folder / "cache"
        variables |= {
            "PATH": str(self.folder / "bin"),
            "MASKWRIGHT_CACHE_DIR": str(cache),
            "CUDA_HOME": str(self.folder / "cuda"),
        }
        messages = self.run(self.script, env=variables, status=status).stderr
        written = "" if status else (cache / "env.sh").read_text()
        return messages, (self.folder / "calls").read_text(), written


@pytest.fixture
def machine(root, run, tmp_path):
    return Machine(tmp_path, root / "scripts/setup", run)


def test_a_fresh_machine_gets_everything_and_only_once(machine):
    messages, calls, written = machine.setup()
    assert "without ONNX Runtime" in messages
    assert "sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install" in calls
    assert "libopencv-core-dev" in calls and "torch==2.11.0\n" in calls
    assert "CXX=clang++-19" in written and "SETUP_CUDA=OFF" in written
    _, calls, again = machine.setup()
    assert again == written
    assert "apt-get" not in calls and "pip" not in calls


def test_clang_is_chosen_even_where_gcc_is_installed(machine):
    (machine.folder / "installed").write_text("g++-12\n")
    assert "CXX=clang++-19" in machine.setup()[2]


def test_a_system_without_a_recent_clang_gets_gcc(machine):
    machine.mock("apt-cache", "[[ $2 == clang-* ]] || echo Candidate: 1")
    assert "CXX=g++-12" in machine.setup()[2]


@pytest.mark.parametrize(
    ("cards", "toolkit", "torch", "message", "gpu"),
    [
        ("9.0, 580.65", "13.0", "2.11.0\n", "", True),
        ("9.0, 580.65", "12.0", "2.11.0\n", "installing NVIDIA's compiler", True),
        ("8.6, 550.54", "12.4", "2.11.0+cu126", "needs driver 580", True),
        ("12.0, 570.86", "12.8", "2.11.0+cu128", "needs driver 580", True),
        ("9.0, 580.65\n7.0, 580.65", "13.0", "2.11.0+cu126", "no CUDA 12 toolkit", False),
        ("3.7, 470.82", "11.4", "2.11.0\n", "too old", False),
    ],
)
def test_libtorch_and_nvcc_suit_the_driver_and_card(machine, cards, toolkit, torch, message, gpu):
    machine.mock("nvidia-smi", f"echo '{cards}'")
    machine.mock("nvcc", f"echo 'release {toolkit}, V'")
    messages, calls, written = machine.setup()
    assert f"torch=={torch}" in calls
    assert message in messages
    assert ("SETUP_GPU=true" in written) == gpu


def test_a_users_own_libtorch_is_checked_and_used(machine, tmp_path):
    folder = tmp_path / "libtorch"
    messages, _, _ = machine.setup(status=2, MASKWRIGHT_TORCH_DIR=str(folder))
    assert f"{folder} has no lib/libtorch_cpu.so" in messages
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/libtorch_cpu.so").touch()
    _, calls, written = machine.setup(MASKWRIGHT_TORCH_DIR=str(folder))
    assert f"TORCH_DIR={folder}\n" in written and "pip" not in calls


def test_quickstart_names_what_a_folder_lacks(root, run, tmp_path):
    (tmp_path / "images").mkdir()
    assert "has no train.json" in run(root / "scripts/quickstart", tmp_path, status=2).stderr
