"""Writes the checkpoint without harm to the inputs, or to what already has its name."""

import errno
import os
import secrets
import shutil
import stat
from pathlib import Path

from scripts.importer.files import InputError

MACHINE_FAULTS = (errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOSPC, errno.EPIPE)


class WriteError(Exception):
    """Exit status 1 where the machine is at fault, and 2 where the path is."""

    def __init__(self, file: Path, cause: OSError) -> None:
        super().__init__(f"{file}: cannot write: {cause.strerror}")
        self.status = 1 if cause.errno in MACHINE_FAULTS else 2


def check_not_an_input(output: Path, inputs: list[Path]) -> None:
    target = os.path.realpath(output)
    for file in inputs:
        if os.path.isfile(target) and os.path.isfile(file) and os.path.samefile(target, file):
            raise InputError(f"the checkpoint would replace the input {file}; give -o another name")


def names_a_descriptor(file: Path) -> bool:
    """As /dev/stdout does. Whoever holds that file open would not see one renamed over it."""
    while file.is_symlink():
        if file.parent.resolve().is_relative_to("/proc"):
            return True
        file = file.parent / file.readlink()
    return False


def is_replaceable(file: Path) -> bool:
    try:
        return stat.S_ISREG(file.stat().st_mode) and not names_a_descriptor(file)
    except FileNotFoundError:
        return True


def replace(file: Path, contents: bytes) -> None:
    """All or nothing, so that a failure leaves an earlier file as it was."""
    if file.exists() and not os.access(file, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    file.parent.mkdir(parents=True, exist_ok=True)
    # Not made from the file's own name, which may already be as long as a name can be.
    partial = file.with_name(f".import-{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, partial)
            stream.write(contents)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(file)
    finally:
        if os.path.exists(partial):
            partial.unlink()


def write_output(file: Path, contents: bytes) -> None:
    try:
        if is_replaceable(file):
            replace(file.resolve(), contents)
        else:
            file.write_bytes(contents)
    except OSError as error:
        raise WriteError(file, error) from error
