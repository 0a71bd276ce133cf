"""The verbs of the command. Keywords beyond those named are its flags: `data_type="fp16"`."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._arguments import Overrides, PathLike, flag_words, override_words, path_word
from ._process import run


def figures_of(words: list[str], flags: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(flags.pop("json", None) or Path(folder, "figures.json"))
        run([*words, *flag_words({"json": file, **flags})])
        return json.loads(file.read_bytes())


def check(data: PathLike | None = None, *, overrides: Overrides = None, **flags: Any) -> None:
    """Prints every finding in the data. Faults that would stop training are an InputError."""
    labels = [] if data is None else [path_word(data)]
    run(["check", *labels, *override_words(overrides), *flag_words(flags)])


def evaluate(model: PathLike, *, overrides: Overrides = None, **flags: Any) -> dict[str, Any]:
    """A model's figures on its validation data: AP, mask_AP, per_class and so on."""
    return figures_of(["evaluate", *override_words(overrides)], {"model": model, **flags})


def score(truth: PathLike, results: PathLike, **flags: Any) -> dict[str, Any]:
    """The figures of a file of COCO results."""
    return figures_of(["score"], {"truth": truth, "results": results, **flags})


def write(verb: str, overrides: Overrides, output: PathLike, flags: dict[str, Any]) -> Path:
    run([verb, *override_words(overrides), *flag_words({"output": output, **flags})])
    return Path(output)


def inference(
    model: PathLike,
    images: PathLike | Sequence[PathLike],
    output: PathLike,
    *,
    overrides: Overrides = None,
    **flags: Any,
) -> Path:
    """Writes objects.csv, counts.csv and pictures for images, folders or videos into `output`."""
    return write("inference", overrides, output, {"model": model, "images": images, **flags})


def prune(model: PathLike, output: PathLike, **flags: Any) -> Path:
    """Writes a smaller checkpoint: `prune("run", "small.safetensors", speedup=2)`."""
    return write("prune", None, output, {"model": model, **flags})


def export(model: PathLike, output: PathLike, *, overrides: Overrides = None, **flags: Any) -> Path:
    """Writes an .onnx file, which `load` runs without torch."""
    return write("export", overrides, output, {"model": model, **flags})
