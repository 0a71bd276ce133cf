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
  *cuda-toolkit*) mkdir -p "$MASKWRIGHT_CACHE_DIR/cuda/nvidia/cu13/"{bin,lib}
    cd "$MASKWRIGHT_CACHE_DIR" && cp ../bin/nvcc-from-pip cuda/nvidia/cu13/bin/nvcc ;;
esac
"""
ARCHITECTURES = {
    "11.4": "35 37 50 60 61 70 75 80 86",
    "12.0": "50 60 61 70 75 80 86 89 90",
    "12.4": "50 60 61 70 75 80 86 89 90",
    "12.8": "50 60 61 70 75 80 86 89 90 100 101 120",
    "13.0": "75 80 86 87 88 89 90 100 110 103 120 121",
}


def nvcc(version):
    known = f"printf 'compute_%s\\n' {ARCHITECTURES[version]}"
    return f"if [[ $1 == --list-gpu-arch ]]; then {known}; else echo 'release {version}, V'; fi"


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
        self.mock("nvcc-from-pip", nvcc("13.0"))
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
        ("7.0, 550.54", "12.4", "2.11.0+cu126", "needs driver 580", True),
        ("12.0, 570.86", "12.4", "2.11.0+cu128", "Blackwell needs 12.8", False),
        ("8.6, 570.86\n12.0, 570.86", "12.4", "2.11.0+cu128", "capability 12.0.", False),
        ("8.6, 570.86\n12.0, 570.86", "12.8", "2.11.0+cu128", "", True),
        ("14.0, 620.10", "13.0", "2.11.0\n", "Set CUDACXX to a later nvcc", False),
        ("3.7, 470.82", "11.4", "2.11.0\n", "too old", False),
    ],
)
def test_libtorch_and_nvcc_suit_the_driver_and_card(machine, cards, toolkit, torch, message, gpu):
    machine.mock("nvidia-smi", f"echo '{cards}'")
    machine.mock("nvcc", nvcc(toolkit))
    messages, calls, written = machine.setup()
    assert f"torch=={torch}" in calls
    assert message in messages
    assert ("SETUP_GPU=true" in written) == gpu
    assert ("SETUP_CUDA=ON" in written) == gpu


@pytest.mark.parametrize("toolkit", ["12.4", "13.0"])
def test_pascal_is_refused_before_any_download(machine, toolkit):
    machine.mock("nvidia-smi", "echo '6.1, 580.65'")
    machine.mock("nvcc", nvcc(toolkit))
    messages, calls, written = machine.setup()
    first = messages.splitlines()[0]
    assert "6.1 is too old" in first and "capability 7.0" in first and "on the CPU" in first
    assert "cu126" not in calls and "cuda-toolkit" not in calls
    assert "SETUP_CUDA=OFF" in written and "SETUP_GPU=false" in written


def test_the_toolkit_that_knows_the_card_is_chosen(machine):
    machine.mock("nvidia-smi", "echo '12.0, 570.86'")
    machine.mock("nvcc", nvcc("12.8"))
    later = machine.folder / "cuda-12.8/bin/nvcc"
    later.parent.mkdir(parents=True)
    (machine.folder / "bin/nvcc").rename(later)
    machine.mock("nvcc", nvcc("12.4"))
    assert f"CUDACXX={later}\n" in machine.setup()[2]
    assert f"CUDACXX={machine.folder}/bin/nvcc\n" in machine.setup(CUDAARCHS="90")[2]


@pytest.mark.parametrize("exported", [False, True])
def test_an_earlier_onnxruntime_gets_its_link(machine, exported):
    folder = machine.folder / "cache/onnxruntime"
    for file in (folder / "include/onnxruntime_cxx_api.h", folder / "lib/libonnxruntime.so"):
        file.parent.mkdir(parents=True)
        file.touch()
    machine.setup(**({"MASKWRIGHT_ONNXRUNTIME_DIR": str(folder)} if exported else {}))
    assert (folder / "lib/libonnxruntime.so.1").is_file()


def test_a_users_own_libtorch_is_checked_and_used(machine, tmp_path):
    folder = tmp_path / "libtorch"
    messages, _, _ = machine.setup(status=2, MASKWRIGHT_TORCH_DIR=str(folder))
    assert f"{folder} has no lib/libtorch_cpu.so" in messages
    (folder / "lib").mkdir(parents=True)
    (folder / "lib/libtorch_cpu.so").touch()
    _, calls, written = machine.setup(MASKWRIGHT_TORCH_DIR=str(folder))
    assert f"TORCH_DIR={folder}\n" in written and "pip" not in calls


def test_quickstart_names_a_missing_folder(root, run, tmp_path):
    assert "is not a folder" in run(root / "scripts/quickstart", tmp_path / "a", status=2).stderr
