"""A user's folder: data, specs and small trained models, which name that folder as their data."""

import json
import lzma
import shutil

import pytest
from exported import read_checkpoint
from safetensors.numpy import save_file


@pytest.fixture
def home(root, tmp_path, monkeypatch):
    release = root / "tests/release/v0.1.0"
    folder = shutil.copytree(release, tmp_path / "home", copy_function=shutil.copy)
    monkeypatch.chdir(folder)
    for packed in folder.glob("*.xz"):
        if packed.name.startswith("unet"):
            packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        packed.unlink()
    for model in (folder / "pruned.safetensors", folder / "unet.safetensors"):
        weights, metadata = read_checkpoint(model)
        spec = metadata["spec"].replace("/fixture", json.dumps(str(folder))[1:-1])
        save_file(weights, model, metadata | {"spec": spec})
    return folder
