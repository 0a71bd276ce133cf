"""Makes an installation that needs nothing of the system but its C and C++ libraries.

auditwheel would move our programs out of the installation and leave the CMake package pointing at
libraries that it has renamed, so this does that part of its job.
"""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

SYSTEM = r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|z)\.so.*"
TORCH = r"lib(torch|c10|gomp|cudart|cudnn|cublas|nccl|nvrtc).*"
# From bin/ or lib/ to the packages beside ours.
SEARCH_PATH = "$ORIGIN/../lib" + "".join(
    f":$ORIGIN/../../../{package}/lib"
    for package in ("torch", "nvidia/cu13", "nvidia/cudnn", "nvidia/nccl", "nvidia/cuda_runtime")
)


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def needs(file: Path) -> list[str]:
    """The libraries to bundle that `file` itself links."""
    names = output_of("patchelf", "--print-needed", file).split()
    return [name for name in names if not re.fullmatch(f"{SYSTEM}|{TORCH}|libmaskwright.*", name)]


def own_name(name: str) -> str:
    """So that in a Python process it neither stands in for another copy, nor yields to one."""
    return name.replace(".so", "-maskwright.so", 1)


def copy_licence(file: Path, prefix: Path) -> None:
    """The terms of the Debian package that holds `file`."""
    with suppress(FileNotFoundError):  # Other systems have no dpkg.
        found = subprocess.run(["dpkg", "-S", f"*/{file.name}"], capture_output=True, text=True)
        package = found.stdout.partition(":")[0]
        shutil.copy(f"/usr/share/doc/{package}/copyright", prefix / "share/licences" / package)


def add_onnxruntime(build: Path, prefix: Path) -> None:
    cache = (build / "CMakeCache.txt").read_text(encoding="utf-8")
    library = Path(re.findall(r"MASKWRIGHT_ONNXRUNTIME_LIBRARY:\w+=(.*)", cache)[0])
    if not library.exists():
        raise SystemExit("the build has no ONNX Runtime; run scripts/setup-onnxruntime")
    shutil.copy(library, prefix / "lib/libonnxruntime.so.1")
    for terms in library.parent.parent.glob("[LT]*"):  # LICENSE and ThirdPartyNotices.txt.
        shutil.copy(terms, prefix / "share/licences" / f"onnxruntime-{terms.name}")


def bundle(build: Path, prefix: Path) -> None:
    install = ("cmake", "--install", str(build), "--prefix", str(prefix), "--strip")
    output_of(*install)
    output_of(*install, "--component", "wheel")
    for verb in ("train", "evaluate"):  # The wheel's commands start `maskwright VERB`.
        (prefix / f"bin/maskwright-{verb}").unlink()
    (prefix / "share/licences").mkdir()
    for font in prefix.glob("share/maskwright/fonts/*"):
        copy_licence(font, prefix)

    pending = [*prefix.glob("bin/*"), *prefix.glob("lib/*.so")]
    loaded = "".join(output_of("ldd", build / file.relative_to(prefix)) for file in pending)
    places = dict(re.findall(r"(\S+) => (/.*) \(0x", loaded))
    while pending:
        file = pending.pop()
        changes = []
        for name in needs(file):
            copy = prefix / "lib" / own_name(name)
            changes += ["--replace-needed", name, copy.name]
            if not copy.exists():
                shutil.copyfile(places[name], copy)
                output_of("patchelf", "--set-soname", copy.name, copy)
                copy_licence(Path(places[name]).resolve(), prefix)
                pending.append(copy)
        if changes:
            output_of("patchelf", *changes, file)
        output_of("patchelf", "--set-rpath", SEARCH_PATH, file)
    add_onnxruntime(build, prefix)
