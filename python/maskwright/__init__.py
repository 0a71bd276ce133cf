"""Trains, evaluates, prunes and exports Mask R-CNN and UNet.

import maskwright
maskwright.train("my_folder", run_dir="run")
found = maskwright.load("run").predict("photo.jpg")
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._errors import InputError, MaskwrightError
from ._installation import PREFIX

if TYPE_CHECKING:
    from ._model import Found, Model, Picture, load
    from ._train import Progress, TrainResult, train
    from ._verbs import check, evaluate, export, inference, prune, score

__all__ = [
    "Found",
    "InputError",
    "MaskwrightError",
    "Model",
    "Picture",
    "Progress",
    "TrainResult",
    "check",
    "cmake_prefix_path",
    "evaluate",
    "export",
    "inference",
    "load",
    "prune",
    "score",
    "train",
]

cmake_prefix_path: str = str(PREFIX)
"""For CMAKE_PREFIX_PATH, so that find_package(maskwright) finds the C++ library."""

if not TYPE_CHECKING:
    # The commands start through this package, and must not wait for NumPy.
    def __getattr__(name: str) -> object:
        for module in ("._verbs", "._train", "._model") if name in __all__ else ():
            if name in (members := vars(import_module(module, __name__))):
                return members[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
