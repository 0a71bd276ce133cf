"""The functions of python/binding.cpp."""

import ctypes
import json
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

from ._errors import InputError, MaskwrightError
from ._installation import PREFIX, package_folder

TakeBytes = ctypes.CFUNCTYPE(None, c_void_p, c_size_t)

ARGUMENTS: dict[str, list[Any]] = {
    "open": [c_char_p, c_void_p, c_int, c_void_p],
    "close": [c_void_p],
    "forget": [c_void_p],
    "predict_file": [c_void_p, c_char_p, c_double, c_void_p],
    "predict_array": [c_void_p, c_void_p, c_int64, c_int64, c_int, c_int, c_double, c_void_p],
    "masks": [c_void_p, c_void_p],
    "label_map": [c_void_p, c_void_p],
    "polygons": [c_void_p],
    "plot": [c_void_p, c_bool, c_bool, c_bool, c_void_p],
    "png": [c_void_p, c_int, c_int, TakeBytes],
}


@cache
def function(name: str) -> Any:
    found = ctypes.CDLL(str(PREFIX / "lib/libmaskwright_python.so"))[f"maskwright_{name}"]
    found.argtypes = ARGUMENTS[name]
    found.restype = None if name in ("close", "forget") else c_char_p
    return found


def call(name: str, *arguments: Any) -> Any:
    answer = json.loads(function(name)(*arguments))
    if "fault" in answer:
        raise (InputError if answer["input"] else MaskwrightError)(answer["fault"])
    return answer["value"]


@cache
def load_libtorch() -> None:
    """So that our library finds it, wherever the torch package is."""
    if torch := package_folder("torch"):
        for library in torch.glob("lib/libtorch.so"):
            ctypes.CDLL(str(library))
