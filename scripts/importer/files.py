"""Reads weight files without running the code that a pickle may hold."""

import argparse
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

Weights = dict[str, torch.Tensor]


class InputError(Exception):
    """A fault in what the user gave us: exit status 2."""


def shared_table(name: str) -> str:
    """One of the tables by which the library converts `model.pretrained: coco`."""
    header = (Path(__file__).parents[2] / "core/hub/torchvision_tables.h").read_text()
    return header.partition(f'{name} = R"table(\n')[2].partition('\n)table"')[0]


class ArrayUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and plain containers, and nothing else."""

    ALLOWED = {
        ("_codecs", "encode"),
        ("collections", "OrderedDict"),
        ("numpy", "dtype"),
        ("numpy", "ndarray"),
        ("numpy._core.multiarray", "_reconstruct"),
        ("numpy._core.multiarray", "scalar"),
        ("numpy._core.numeric", "_frombuffer"),
    }

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # As NumPy 1 named it.
        if (module, name) not in self.ALLOWED:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def read_objects(file: Path) -> Any:
    if file.suffix == ".safetensors":
        return safetensors.torch.load(file.read_bytes())  # load_file takes only UTF-8 names.
    if file.suffix == ".pkl" and not zipfile.is_zipfile(file):
        with file.open("rb") as stream:
            return ArrayUnpickler(stream, encoding="latin1").load()
    # torchvision's training script saves its flags, in a class that only holds values.
    with torch.serialization.safe_globals([argparse.Namespace]), file.open("rb") as stream:
        return torch.load(stream, map_location="cpu", weights_only=True)


def read_weights(file: Path) -> Weights:
    """The fp32 tensors of a state dict, which may lie inside a training checkpoint."""
    if not file.is_file():
        raise InputError("no such file")
    try:
        found = read_objects(file)
    except PermissionError as error:
        raise InputError(error.strerror) from error
    except Exception as error:  # A damaged pickle can raise anything.
        # torch's own text goes on to advise loading the file unsafely.
        cause = str(error).split("WeightsUnpickler error:")[-1].strip().split(". ")[0][:200]
        raise InputError(
            f"is damaged, or holds more than tensors ({cause or type(error).__name__}); "
            "save the weights alone, with torch.save(model.state_dict(), FILE)"
        ) from error
    for key in ("model", "state_dict", "model_state_dict", "blobs"):
        if isinstance(found, dict) and isinstance(found.get(key), dict):
            found = found[key]
    weights = {}
    for name, value in found.items() if isinstance(found, dict) else ():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            value = torch.from_numpy(value.astype(np.float64))
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            weights[str(name)] = value.detach().float()
            if not weights[str(name)].isfinite().all():
                raise InputError(f"{name} holds values that are not finite in fp32")
    # DistributedDataParallel, torch.compile and Lightning put a prefix before every name.
    while weights and len({name.partition(".")[0] for name in weights}) == 1:
        if not all("." in name for name in weights):
            break
        weights = {name.partition(".")[2]: value for name, value in weights.items()}
    return weights
