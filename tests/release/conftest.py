"""What released versions stored. Nothing in the vVERSION folders may ever change."""

import lzma
import shutil
from pathlib import Path

import pytest

RELEASES = sorted(Path(__file__).parent.glob("v*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path, monkeypatch):
    """A copy of a release's files, unpacked, as the working folder."""
    folder = shutil.copytree(release, tmp_path / "stored", copy_function=shutil.copy)
    for packed in folder.glob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
    monkeypatch.chdir(folder)
    return folder
