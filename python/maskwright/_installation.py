"""Where the programs are, and what they need from other packages."""

import os
import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ._errors import InputError

PREFIX = Path(__file__).resolve().parent / "native"
WITHOUT_TORCH = ("inference", "evaluate", "score")


def package_folder(name: str) -> Path | None:
    """Found without importing it, which for torch takes seconds."""
    found = find_spec(name)
    return Path(found.origin).parent if found and found.origin else None


def command(arguments: Sequence[str]) -> list[str]:
    """The program that serves `maskwright ARGUMENTS`, and then its arguments."""
    program = "maskwright"
    if not package_folder("torch"):
        program = "maskwright-lite"
        if arguments and arguments[0] not in WITHOUT_TORCH and not arguments[0].startswith("-"):
            raise InputError(
                f"without torch there are only {', '.join(WITHOUT_TORCH)}; for {arguments[0]}, "
                "install maskwright again with its dependencies"
            )
    elif arguments and arguments[0] == "score":
        program, arguments = "maskwright-score", arguments[1:]
    return [str(PREFIX / "bin" / program), *arguments]


def environment() -> dict[str, str]:
    variables = dict(os.environ)
    # The programs find a torch beside this package by themselves.
    if (torch := package_folder("torch")) and torch.resolve().parent != PREFIX.parent.parent:
        folders = [torch / "lib", *sorted(torch.parent.glob("nvidia/*/lib"))]
        before = variables.get("LD_LIBRARY_PATH")
        variables["LD_LIBRARY_PATH"] = ":".join(map(str, [*folders, *filter(None, [before])]))
    if not shutil.which("ffmpeg") and (imageio := package_folder("imageio_ffmpeg")):
        for program in imageio.glob("binaries/ffmpeg-*"):
            variables.setdefault("MASKWRIGHT_FFMPEG", str(program))
    # Our libcurl looks where Debian keeps the certificates.
    if not os.path.exists("/etc/ssl/certs/ca-certificates.crt") and (
        certifi := package_folder("certifi")
    ):
        variables.setdefault("SSL_CERT_FILE", str(certifi / "cacert.pem"))
    return variables
