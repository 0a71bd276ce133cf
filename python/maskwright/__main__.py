"""The commands. Each hands its process over to the program."""

import os
import signal
import sys

from ._errors import InputError
from ._installation import command, environment


def hand_over(*verb: str) -> None:
    try:
        words = command([*verb, *sys.argv[1:]])
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(words[0], words, environment())


def main() -> None:
    hand_over()


def train() -> None:
    hand_over("train")


def evaluate() -> None:
    hand_over("evaluate")


def score() -> None:
    hand_over("score")


if __name__ == "__main__":
    main()
