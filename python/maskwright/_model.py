import ctypes
import os
import weakref
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arguments import Overrides, PathLike, override_words
from ._errors import InputError
from ._library import TakeBytes, call, function, load_libtorch

# In the order of OpenCV's codes for them.
SAMPLE_TYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")


class Picture(np.ndarray):
    """RGB pixels [H, W, 3], which a notebook shows as a picture."""

    def _repr_png_(self) -> bytes | None:
        if self.ndim != 3 or self.shape[2] != 3 or self.dtype != np.uint8 or self.size == 0:
            return None
        pixels = np.ascontiguousarray(self)
        files = []
        take = TakeBytes(lambda start, size: files.append(ctypes.string_at(start, size)))
        call("png", pixels.ctypes.data, *pixels.shape[:2], take)
        return files[0]

    def save(self, path: PathLike) -> None:
        """Writes a new PNG file."""
        png = self._repr_png_()
        if png is None or not os.fspath(path).lower().endswith(".png"):
            raise InputError(f"{path}: only RGB bytes can be saved, and only as .png")
        with open(path, "xb") as file:
            file.write(png)


class Found:
    """The objects in one image, best first, in its own pixels. A UNet's are its regions."""

    boxes: NDArray[np.float32]
    """[N, 4]: x1, y1, x2, y2."""
    scores: NDArray[np.float32]
    labels: NDArray[np.int64]
    """Indices into the model's `classes`."""
    names: list[str]
    extras: list[dict[str, list[float]]]
    """What the heads of `model.heads` give for each object."""
    size: tuple[int, int]
    """The image's height and width."""

    def __init__(
        self, handle: ctypes.c_void_p, summary: dict[str, Any], classes: list[str]
    ) -> None:
        self._handle = handle
        weakref.finalize(self, function("forget"), handle)
        objects = summary["objects"]
        self._semantic = summary["semantic"]
        self.size = tuple(summary["size"])
        self.boxes = np.array([one["box"] for one in objects], np.float32).reshape(-1, 4)
        self.scores = np.array([one["score"] for one in objects], np.float32)
        self.labels = np.array([one["label"] for one in objects], np.int64)
        self.names = [classes[one["label"]] for one in objects]
        self.extras = [one["extras"] for one in objects]

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        counts = {name: self.names.count(name) for name in sorted(set(self.names))}
        return f"<Found in {self.size[1]}x{self.size[0]}: {counts}>"

    @cached_property
    def masks(self) -> NDArray[np.bool_]:
        """[N, H, W]; empty ones from a model without a mask head."""
        masks = np.empty((len(self), *self.size), np.bool_)
        call("masks", self._handle, masks.ctypes.data)
        return masks

    @cached_property
    def polygons(self) -> list[list[NDArray[np.float32]]]:
        """For each object, the outline [points, 2] of each of its parts, as x and y."""
        return [
            [np.array(part, np.float32).reshape(-1, 2) for part in parts]
            for parts in call("polygons", self._handle)
        ]

    @cached_property
    def label_map(self) -> NDArray[np.uint8] | None:
        """[H, W]: a UNet's class at each pixel. None for Mask R-CNN."""
        if not self._semantic:
            return None
        labels = np.empty(self.size, np.uint8)
        call("label_map", self._handle, labels.ctypes.data)
        return labels

    def plot(self, *, masks: bool = True, boxes: bool = True, captions: bool = True) -> Picture:
        """The image with the objects drawn on it."""
        picture = np.empty((*self.size, 3), np.uint8)
        call("plot", self._handle, masks, boxes, captions, picture.ctypes.data)
        return picture.view(Picture)


def samples_of(image: ArrayLike) -> NDArray[Any]:
    """[H, W, C], contiguous, of a type that the library takes."""
    if hasattr(image, "getpalette") and getattr(image, "mode", "") in ("P", "CMYK", "YCbCr"):
        image = getattr(image, "convert")("RGB")  # noqa: B009 (Pillow's, whose samples are no colours)
    samples = np.asarray(image)
    if samples.ndim not in (2, 3) or samples.dtype.kind not in "buif":
        raise InputError(
            f"the array: is {samples.dtype} {list(samples.shape)}, but must be one image of "
            "numbers, [height, width] or [height, width, channels]"
        )
    if samples.dtype.kind == "b":
        samples = samples * np.uint8(255)
    elif samples.dtype.kind in "ui" and samples.dtype.itemsize > 2 and samples.size:
        # NumPy's arithmetic gives these of bytes, which would then be taken for very dark.
        least, most = np.min_scalar_type(samples.min()), np.min_scalar_type(samples.max())
        samples = samples.astype(np.promote_types(least, most))
    name = samples.dtype.name if samples.dtype.name in SAMPLE_TYPES else "float64"
    return np.ascontiguousarray(np.atleast_3d(samples), name)


class Model:
    """A run's folder, a checkpoint or an .onnx file, ready to predict. Threads may share it."""

    classes: list[str]
    thresholds: list[float]
    """For each class, the least score that `predict` keeps by default."""
    device: str

    def __init__(self, path: PathLike, overrides: Overrides = None) -> None:
        if not os.fspath(path).endswith(".onnx"):
            load_libtorch()
        words = [os.fsencode(word) for word in override_words(overrides)]
        listed = (ctypes.c_char_p * len(words))(*words)
        self._handle = ctypes.c_void_p()
        summary = call("open", os.fsencode(path), listed, len(words), ctypes.byref(self._handle))
        weakref.finalize(self, function("close"), self._handle)
        self.classes = summary["classes"]
        self.thresholds = summary["thresholds"]
        self.device = summary["device"]

    def __repr__(self) -> str:
        return f"<Model of {self.classes} on {self.device}>"

    def predict(self, image: PathLike | ArrayLike, threshold: float | None = None) -> Found:
        """image: a file, or its samples as [H, W] or [H, W, C], with colours in RGB order."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold is {threshold}, but must be from 0 to 1")
        handle = ctypes.c_void_p()
        rest = (-1 if threshold is None else threshold, ctypes.byref(handle))
        if isinstance(image, str | os.PathLike):
            summary = call("predict_file", self._handle, os.fsencode(image), *rest)
        else:
            samples = samples_of(image)
            layout = (*samples.shape, SAMPLE_TYPES.index(samples.dtype.name))
            summary = call("predict_array", self._handle, samples.ctypes.data, *layout, *rest)
        return Found(handle, summary, self.classes)


def load(model: PathLike, *, device: str | None = None, overrides: Overrides = None) -> Model:
    """Opens a run's best checkpoint, a checkpoint, or an .onnx file, which needs no torch."""
    return Model(model, {**(overrides or {}), **({"device": device} if device else {})})
