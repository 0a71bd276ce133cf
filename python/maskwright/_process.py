"""Runs a verb in a process of its own, so that no fault of a GPU can take a notebook with it."""

import codecs
import os
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from ._errors import InputError, MaskwrightError
from ._installation import command, environment

Listener = Callable[[bytes], None]


class Echo:
    """Passes a pipe on to Python's own stream, which in a notebook is the cell."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.parts: list[str] = []

    def __call__(self, data: bytes) -> None:
        self.parts.append(self.decoder.decode(data))
        print(self.parts[-1], end="", file=getattr(sys, self.stream), flush=True)

    def text(self) -> str:
        return "".join(self.parts)


def pump(selector: selectors.BaseSelector) -> None:
    while selector.get_map():
        for key, _ in selector.select():
            data = b""
            with suppress(ConnectionResetError):
                data = os.read(key.fd, 1 << 16)
            if data:
                key.data(data)
            else:
                selector.unregister(key.fileobj)


def fault(status: int, printed: str, log: str) -> MaskwrightError:
    if status < 0:
        return MaskwrightError(f"ended by {signal.Signals(-status).name}\n{log[-2000:]}".strip())
    _, found, cause = f"\n{log}".partition("\nerror: ")
    kind = InputError if status == 2 else MaskwrightError
    return kind(f"{cause if found else log[-2000:]}{printed}".strip())


def run(
    words: Sequence[str], listener: tuple[socket.socket, socket.socket, Listener] | None = None
) -> None:
    """`listener`: our socket, the verb's, and who hears from it."""
    printed, log = Echo("stdout"), Echo("stderr")
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        # In its own session the terminal's Ctrl-C reaches it only through us, as a notebook's does.
        child = subprocess.Popen(
            command(words),
            env=environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[listener[1].fileno()] if listener else [],
            start_new_session=True,
        )
        stack.enter_context(child)
        assert child.stdout and child.stderr
        selector.register(child.stdout, selectors.EVENT_READ, printed)
        selector.register(child.stderr, selectors.EVENT_READ, log)
        if listener:
            listener[1].close()
            selector.register(listener[0], selectors.EVENT_READ, listener[2])
        try:
            pump(selector)
        except BaseException:  # Ctrl-C, or a callback's fault. A run saves before it stops.
            try:
                child.send_signal(signal.SIGINT)
                if listener:
                    with suppress(KeyError):
                        selector.unregister(listener[0])
                    listener[0].close()
                pump(selector)
            except BaseException:
                os.killpg(child.pid, signal.SIGKILL)
                raise
            raise
    if child.returncode != 0:
        raise fault(child.returncode, printed.text(), log.text())
