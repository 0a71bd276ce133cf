"""The three ways to get the library: install it, unpack its package, or fetch it with CMake."""

import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

CONSUMER = Path(__file__).parent / "consumer"
BARE = {"PATH": "/usr/bin:/bin"}  # No LD_LIBRARY_PATH, and no HOME to find a cache in.


def included_by(file):
    return set(re.findall(r"^#include <maskwright/(.+)>", file.read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def public_headers(root):
    return set((root / "cmake/public-headers.txt").read_text().split())


@pytest.fixture(scope="module")
def build_consumer(run, build_project, tiny_spec):
    """Builds and runs the consumer."""

    def build(folder, *options):
        build_project(CONSUMER, folder, *options, target="consumer")
        assert run(folder / "consumer", tiny_spec, folder / "run", env=BARE).stdout == "6 4\n"
        assert (folder / "run/last.safetensors").exists()

    return build


def test_public_headers_and_examples_include_only_public_headers(root, public_headers):
    files = [root / header for header in public_headers] + list(root.glob("examples/*.cpp"))
    assert {file.name: included_by(file) - public_headers for file in files} == {
        file.name: set() for file in files
    }


def test_public_headers_need_no_library_but_libtorch_opencv_and_fmt(root, public_headers):
    for header in public_headers:
        text = (root / header).read_text()
        folders = set(re.findall(r"^#include <(\w+)[/.]", text, re.MULTILINE))
        assert folders <= {"maskwright", "ATen", "c10", "torch", "opencv2", "fmt"}, header


def test_only_public_headers_are_installed(prefix, public_headers):
    folder = prefix / "include/maskwright"
    assert {str(file.relative_to(folder)) for file in folder.rglob("*.h")} == public_headers


def test_nothing_installed_refers_to_the_checkout(run, root, bin_dir, prefix):
    binaries = [*prefix.glob("bin/*"), *prefix.glob("lib*/*.so")]
    names = {"maskwright", "maskwright-train", "maskwright-evaluate", "maskwright-score"}
    assert names <= {file.name for file in binaries}
    texts = [
        run("readelf", "-d", file).stdout + run("ldd", file, env=BARE).stdout for file in binaries
    ]
    for text in texts + [file.read_text() for file in prefix.rglob("*.cmake")]:
        assert f"{root}/" not in text and f"{bin_dir.parent}/" not in text
    assert not any("not found" in text for text in texts)


def test_installed_programs_train_and_evaluate(run, prefix, tiny_spec, tmp_path):
    options = {"env": BARE, "cwd": tmp_path}
    run(prefix / "bin/maskwright-train", "-e", tiny_spec, "-d", "run", **options)
    run(prefix / "bin/maskwright-evaluate", "-m", "run/last.safetensors", "--json", "ap", **options)
    assert {"AP", "mask_AP"} <= json.loads((tmp_path / "ap").read_text()).keys()


def test_find_package(build_consumer, prefix, tmp_path):
    build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")


def test_the_package_holds_the_installation(run, bin_dir, prefix, tmp_path):
    run("cpack", "--config", bin_dir.parent / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("maskwright-*.tar.gz")
    with tarfile.open(package) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()} - {""}
    assert packed == {str(file.relative_to(prefix)) for file in prefix.rglob("*")}
    shutil.unpack_archive(package, tmp_path / "unpacked")
    (program,) = tmp_path.glob("unpacked/*/bin/maskwright")
    assert run(program, "--version", env=BARE).stdout.strip() in package.name


def depends_on_cuda(root, source):
    seen, waiting = set(), {source}
    while waiting:
        seen.add(file := waiting.pop())
        waiting |= {root / header for header in included_by(file)} - seen
    return any(re.search("MASKWRIGHT_(CUDA|NCCL)", file.read_text()) for file in seen)


def objects_alike_without_cuda(run, root, build):
    """The main build's objects that a CPU-only build of HEAD would make again from the same text.

    One of each part is left out, so that every part's own flags and includes are still tried.
    """
    changed = run("git", "status", "--porcelain", "--", "*.h", "*.cpp", cwd=root).stdout
    if changed or "-fsanitize" in (build / "build.ninja").read_text():
        return
    for part in build.glob("CMakeFiles/maskwright_*.dir"):
        objects = sorted(part.rglob("*.cpp.o"), key=lambda file: file.stat().st_size)
        sources = {file: root / file.relative_to(part).with_suffix("") for file in objects}
        alike = [
            f for f in objects if sources[f].exists() and not depends_on_cuda(root, sources[f])
        ]
        yield from alike[1:]


@pytest.mark.skipif(
    not os.environ.get("MASKWRIGHT_SLOW_TESTS"),
    reason="builds part of the library again; set MASKWRIGHT_SLOW_TESTS=1",
)
def test_fetch_content_builds_for_the_cpu_only(run, root, bin_dir, build_consumer, tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=root).stdout.strip()
    source = [f"-DREPOSITORY=file://{root}", f"-DCOMMIT={commit}"]
    for made in objects_alike_without_cuda(run, root, bin_dir.parent):
        link = tmp_path / "made/_deps/maskwright-build" / made.relative_to(bin_dir.parent)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(made)
    launcher = f"-DCMAKE_CXX_COMPILER_LAUNCHER={CONSUMER.parent / 'reuse-object.sh'}"
    build_consumer(tmp_path, *source, launcher, "-DMASKWRIGHT_CUDA=OFF")
    (library,) = tmp_path.rglob("libmaskwright.so")
    assert not re.search("NEEDED.*cuda", run("readelf", "-d", library).stdout)
