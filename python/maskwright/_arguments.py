"""Python's values as the words of a command line."""

import json
import os
from collections.abc import Mapping
from typing import Any

PathLike = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def plain(value: Any) -> Any:
    """What JSON can hold of a path or of NumPy's values."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()


def override_words(overrides: Overrides, prefix: str = "") -> list[str]:
    """key=value for each. A nested mapping gives dotted keys."""
    words = []
    for key, value in (overrides or {}).items():
        if isinstance(value, Mapping) and value:
            words += override_words(value, f"{prefix}{key}.")
        else:  # JSON is YAML, and keeps a name such as "no" or "a: b" text.
            words.append(f"{prefix}{key}={json.dumps(value, default=plain, ensure_ascii=False)}")
    return words


def flag_words(flags: Mapping[str, Any]) -> list[str]:
    """--name=value for each; True is a flag alone, and False or None leaves it out."""
    words = []
    for name, value in flags.items():
        if value is True:
            words.append(f"--{name}")
        elif isinstance(value, list | tuple):
            words += [f"--{name}", *map(path_word, value)]
        elif value is not False and value is not None:
            words.append(
                f"--{name}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
            )
    return words


def path_word(path: Any) -> str:
    """One that cannot be taken for a flag."""
    word = os.fspath(path) if isinstance(path, os.PathLike) else str(path)
    return f"./{word}" if word.startswith("-") else word
