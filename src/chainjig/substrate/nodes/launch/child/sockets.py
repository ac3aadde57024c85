"""Puts waits for sockets and pipes on the virtual clock, and notes what goes in and out.

What is sent over loopback can be read at once. So when no program has sent anything since they
were all last seen to wait, nothing is on its way, and the clock may jump.
"""

from __future__ import annotations

import functools
import multiprocessing.process
import os
import select
import selectors
import socket
import subprocess
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic as real_monotonic
from typing import Any, Union

from .clock import Clock, Wait, ready_files
from .loaded import replace_everywhere
from .times import note_traffic

#: For this many real seconds, an answer from outside or the end of a subprocess is waited for.
_PATIENCE = 30.0
#: An answer that has begun may go on after this many real seconds.
_REST_OF_AN_ANSWER = 0.05
_LOOPBACK = "localhost", "::1", "0.0.0.0", ""
_Files = Sequence[Union[int, socket.socket]]  # noqa: UP007
_INTERNET = socket.AF_INET, socket.AF_INET6


class Traffic:
    """A program's sockets and subprocesses. `port_map` maps a local port to the one to use."""

    def __init__(self, clock: Clock, port_map: dict[int, int]) -> None:
        self._clock, self._port_map = clock, port_map
        #: The local ports of the node and of all the programs, which the test keeps up to date.
        self.inside = set(port_map.values())
        self._listening: list[int] = []
        #: The connections that lead out of the process. Those that it opened to anything that is
        #: not on the virtual clock have the real time until which an answer is expected.
        self._connections: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._to_node: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._outside: weakref.WeakKeyDictionary[socket.socket, float] = weakref.WeakKeyDictionary()
        self._processes: list[tuple[float, Callable[[], int | None]]] = []
        clock.reporters.append(self._report)

    def _report(self, answer: dict[str, object]) -> None:
        if self._listening:
            answer["listening"] = self._listening
        if self._outside or self._processes:
            now = real_monotonic()
            self._processes = [(t, code) for t, code in self._processes if t > now and _runs(code)]
            # A socket that was wrapped for TLS has given up its descriptor.
            waits = any(t > now and s.fileno() >= 0 for s, t in list(self._outside.items()))
            answer["outside"] = waits or bool(self._processes)

    def _note_sent(self, connection: socket.socket) -> None:
        if connection in self._connections:
            self._clock.has_sent = True
            self._clock.sendings += 1
            note_traffic()
            if connection in self._to_node:
                self._clock.askers.add(threading.get_ident())
            elif connection in self._outside:
                self._outside[connection] = real_monotonic() + _PATIENCE

    def _add(self, connection: socket.socket) -> None:
        self._connections.add(connection)
        # Data that the kernel holds back would be on its way with nobody to see it.
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _wait(self, reads: Sequence[int], writes: Sequence[int], seconds: float | None) -> bool:
        """Wait in virtual time for a ready file, and tell whether there is one."""
        deadline = self._clock.deadline(seconds)
        while not ready_files(reads, writes, 0):
            if self._clock.has_passed(deadline):
                return False
            self._clock.block(Wait(deadline, reads, writes))
        return True

    def install(self) -> None:
        """Replace the standard library's functions."""
        for names, wrapper in (
            ("connect connect_ex", self._connect),
            ("listen", self._listen),
            ("accept", self._accept),
            ("recv recv_into recvfrom recvfrom_into recvmsg", self._receive),
            ("send sendall sendmsg shutdown", self._send),
            ("close", self._close),
        ):
            for name in names.split():
                _wrap(socket.socket, name, wrapper)
        for kind in {getattr(selectors, name) for name in dir(selectors) if "Selector" in name}:
            if not kind.__name__.startswith(("_", "Base", "SelectorKey")):
                _wrap(kind, "select", self._use_selector)
        _wrap(subprocess.Popen, "__init__", self._open_process)
        _wrap(multiprocessing.process.BaseProcess, "start", self._start_process)
        replacements: dict[object, object] = {select.select: self._select_with(select.select)}
        if os.name == "posix":
            replacements[os.read] = self._read_with(os.read)
        replace_everywhere(replacements)

    def _connect(self, real: Callable[..., object], connection: socket.socket, to: Any) -> object:
        self._add(connection)
        if connection.family in _INTERNET and connection.type == socket.SOCK_STREAM:
            is_local = to[0] in _LOOPBACK or str(to[0]).startswith("127.")
            if is_local and to[1] in self._port_map:
                to = (to[0], self._port_map[to[1]], *to[2:])
                self._to_node.add(connection)
            elif not (is_local and (to[1] in self.inside or to[1] in self._listening)):
                self._outside[connection] = 0
        self._note_sent(connection)
        return real(connection, to)

    def _listen(self, real: Callable[..., None], listener: socket.socket, *args: int) -> None:
        real(listener, *args)
        if listener.family in _INTERNET:
            self._listening.append(listener.getsockname()[1])

    def _accept(self, real: Callable[..., object], listener: socket.socket) -> object:
        accepted: Any = self._receive(real, listener)
        self._add(accepted[0])
        return accepted

    def _receive(
        self, real: Callable[..., object], source: socket.socket, *args: object, **kwargs: object
    ) -> object:
        seconds = source.gettimeout()
        may_wait = seconds != 0 and source.fileno() >= 0
        if may_wait and not self._wait([source.fileno()], (), seconds):
            raise socket.timeout("timed out")  # noqa: UP041
        received = real(source, *args, **kwargs)
        if source in self._connections:
            note_traffic()
            if source in self._outside:
                self._outside[source] = real_monotonic() + _REST_OF_AN_ANSWER
        return received

    def _send(
        self, real: Callable[..., object], connection: socket.socket, *args: object
    ) -> object:
        self._note_sent(connection)
        return real(connection, *args)

    def _close(self, real: Callable[..., object], connection: socket.socket) -> None:
        self._note_sent(connection)
        self._outside.pop(connection, None)
        real(connection)

    def _use_selector(
        self,
        real: Callable[..., list[object]],
        selector: selectors.BaseSelector,
        timeout: float | None = None,
    ) -> list[object]:
        deadline = self._clock.deadline(timeout)
        while not (events := real(selector, 0)):
            if (timeout is not None and timeout <= 0) or self._clock.has_passed(deadline):
                break
            if hasattr(selector, "fileno"):
                reads, writes = [selector.fileno()], []
            else:
                keys = list(selector.get_map().values())
                reads = [key.fd for key in keys if key.events & selectors.EVENT_READ]
                writes = [key.fd for key in keys if key.events & selectors.EVENT_WRITE]
            self._clock.block(Wait(deadline, reads, writes, is_sleep=True))
        return events

    def _select_with(self, real: Callable[..., object]) -> Callable[..., object]:
        def numbers(files: _Files) -> list[int]:
            return [file if isinstance(file, int) else file.fileno() for file in files]

        def select(
            reads: _Files, writes: _Files, errors: _Files, timeout: float | None = None
        ) -> object:
            if timeout != 0:
                self._wait(numbers(reads), numbers(writes), timeout)
            return real(reads, writes, errors, 0)

        return select

    def _read_with(self, real: Callable[[int, int], bytes]) -> Callable[[int, int], bytes]:
        def read(fd: int, size: int) -> bytes:
            if size and os.get_blocking(fd):
                self._wait([fd], (), None)
            return real(fd, size)

        return read

    def _open_process(
        self,
        real: Callable[..., None],
        process: subprocess.Popen[bytes],
        *args: object,
        **kwargs: object,
    ) -> None:
        starting = real_monotonic() + _PATIENCE, lambda: None
        self._processes = [*self._processes, starting]
        try:
            real(process, *args, **kwargs)
            self._processes.append((starting[0], process.poll))
        finally:
            self._processes = [other for other in self._processes if other[1] is not starting[1]]

    def _start_process(
        self, real: Callable[..., None], process: multiprocessing.process.BaseProcess
    ) -> None:
        real(process)
        self._processes.append((real_monotonic() + _PATIENCE, lambda: process.exitcode))


def _runs(exit_code: Callable[[], int | None]) -> bool:
    # A process of `multiprocessing` raises once it has been closed.
    with suppress(ValueError):
        return exit_code() is None
    return False


def _wrap(kind: type, name: str, wrapper: Callable[..., object]) -> None:
    """Have a method call `wrapper(original, ...)`, if this system has the method."""
    if real := getattr(kind, name, None):

        @functools.wraps(real)
        def method(*args: object, **kwargs: object) -> object:
            return wrapper(real, *args, **kwargs)

        setattr(kind, name, method)
