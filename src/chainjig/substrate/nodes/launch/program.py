"""One launched program: its process, its output, and the link to the clock inside it."""

import json
import os
import re
import secrets
import signal
import site
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chainjig.core.errors import InputError, place, printable, shorten, shown
from chainjig.core.threads import check_stop
from chainjig.core.trace import TraceNode
from chainjig.substrate.errors import ProgramError

StrPath = str | os.PathLike[str]

_CHILD = Path(__file__).with_name("child")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_SHOWN_LINES, _SHOWN_BYTES, _LONGEST_LINE = 20, 64 * 1024, 400
# These times are in real seconds.
_BETWEEN_LOOKS, _TO_GIVE_STACKS, _TO_END = 0.1, 5.0, 1.0


@dataclass(frozen=True)
class Launch:
    """What to start, and how."""

    #: A script and its arguments, or `-m`, a module and its arguments.
    command: tuple[StrPath, ...]
    python: StrPath | None = None
    #: Changes to the test's environment. None removes a variable.
    env: Mapping[str, StrPath | None] = field(default_factory=dict)
    #: Whose program it is, for messages.
    owner: str = ""
    #: A function that fills the program's new home folder.
    fill_home: Callable[[Path], None] | None = None
    #: A module whose `redirect` is called before the program, with a function for the node's URL.
    preload: Path | None = None
    #: A package in which `time.time_ns` stays real.
    real_nonces_in: str = ""

    def __post_init__(self) -> None:
        for text in (*self.command, *self.env, *(v for v in self.env.values() if v is not None)):
            if not isinstance(text, str | os.PathLike) or "\0" in os.fspath(text):
                raise InputError(
                    f"A program's arguments and variables are text or paths, not {shown(text)}."
                )
        if self.command == ("-m",):
            raise InputError("Give a module's name after -m.")
        if self.command[0] != "-m" and not Path(self.command[0]).is_file():
            raise InputError(
                f"There is no script {shown(os.fspath(self.command[0]))} in {Path.cwd()}. Give "
                "its path, and each of its arguments apart."
            )

    @property
    def name(self) -> str:
        """The script or the module, with its owner."""
        code = place(os.fspath(self.command[1 if self.command[0] == "-m" else 0]))
        return f"{code} ({self.owner})" if self.owner else code


class Program:
    """A program that `launch` has started. It ends with the test, if not before."""

    def __init__(self, process: "Process", stop: Callable[["Process"], None]) -> None:
        self._process, self._stop = process, stop

    def __repr__(self) -> str:
        return f"<Program {self._process.name}>"

    @property
    def output(self) -> str:
        """All that it has written to stdout and stderr so far."""
        return self._process.output()

    @property
    def home(self) -> Path:
        """Its HOME, which is removed when the test ends."""
        return self._process.home

    @property
    def is_running(self) -> bool:
        """Whether it has neither ended nor been stopped."""
        return self._process.is_running

    def stop(self) -> None:
        """Send it SIGTERM, and a second later kills it and all that it started."""
        self._stop(self._process)


class Process:
    """The clock's side of a program. One thread at a time may talk to it."""

    def __init__(self, launch: Launch, folder: Path, plan: Mapping[str, object]) -> None:
        """Start the process in an empty `folder`. `plan` says where the clock and the node are."""
        self.name, self.home, self._log = launch.name, folder / "home", folder / "output"
        self.home.mkdir()
        if launch.fill_home:
            launch.fill_home(self.home)
        self.is_running = True
        #: The time of its next timer, and whether it waits for the outside, by its last answer.
        self.due: int | None = None
        self.waits_outside = False
        self._link: socket.socket | None = None
        self._unread, self._token = b"", secrets.token_hex(16)
        self._kept_output: bytes | None = None
        self._listener = socket.create_server(("127.0.0.1", 0))
        own = {
            "command": [os.fspath(part) for part in launch.command],
            "link": self._listener.getsockname()[1],
            "token": self._token,
            "preload": launch.preload and str(launch.preload),
            "real_nonces_in": launch.real_nonces_in,
        }
        (folder / "plan.json").write_text(json.dumps({**plan, **own}), "utf-8")
        python = os.fspath(launch.python or sys.executable)
        try:
            with self._log.open("ab") as log:
                # In a session of its own, Ctrl-C misses it, and all that it starts can be ended.
                self._popen = subprocess.Popen(
                    [python, _CHILD, folder / "plan.json"],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._environment(launch),
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            self._listener.close()
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot start {shown(python)}: {cause}. `python` is an environment's interpreter, "
                "such as .venv/bin/python."
            ) from None

    def _environment(self, launch: Launch) -> dict[str, str]:
        ours = {"HOME": self.home, "USERPROFILE": self.home}
        output = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
        # Python finds the packages of `pip install --user` by the home folder.
        merged = {
            "PYTHONUSERBASE": site.getuserbase(),
            **os.environ,
            **ours,
            **output,
            **launch.env,
        }
        return {name: os.fspath(value) for name, value in merged.items() if value is not None}

    def connect(self, limit: float) -> None:
        """Wait for the new process to call back."""
        deadline = time.monotonic() + limit
        self._listener.settimeout(_BETWEEN_LOOKS)
        with self._listener:
            while self._link is None:
                if self._popen.poll() is not None or time.monotonic() > deadline:
                    raise self.failure("It did not start. `python` must be Python 3.9 or later.")
                with suppress(TimeoutError):
                    link, _ = self._listener.accept()
                    link.settimeout(limit)
                    if link.recv(len(self._token)) == self._token.encode():
                        self._link = link
                    else:
                        link.close()
        self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link.settimeout(_BETWEEN_LOOKS)

    def send(self, **request: object) -> None:
        """Send a request. If the process has ended, the next `receive` says so."""
        if self._link is not None:
            with suppress(OSError):
                self._link.sendall(json.dumps(request).encode() + b"\n")

    def receive(self, deadline: float) -> dict[str, Any] | None:
        """Give its next message, or None at the real time `deadline`. Its end raises EOFError."""
        while b"\n" not in self._unread:
            check_stop()
            if time.monotonic() > deadline:
                return None
            try:
                data = self._link.recv(65536) if self._link else b""
            except TimeoutError:
                continue
            except OSError:
                data = b""
            if not data:
                raise EOFError
            self._unread += data
        line, self._unread = self._unread.split(b"\n", 1)
        return dict(json.loads(line))

    def answer(self, deadline: float, limit: float) -> dict[str, Any]:
        """Wait until all its threads wait, or it ends. It raises ProgramError if it fails."""
        try:
            answer = self.receive(deadline)
            if answer is None:
                raise self.failure(self._describe_stall(limit))
        except EOFError:
            self._check_end(limit)
            # Its sockets have closed, which the others may have to act on.
            return {"sent": True}
        if "failure" in answer:
            raise self.failure(answer["failure"])
        self.due, self.waits_outside = answer["due"], answer.get("outside", False)
        return answer

    def _check_end(self, limit: float) -> None:
        try:
            code = self._popen.wait(limit)
        except subprocess.TimeoutExpired:
            raise self.failure(
                "It left the clock, as by replacing itself with another program. Launch that one."
            ) from None
        if code:
            cause = f"was ended by signal {-code}" if code < 0 else f"exited with {code}"
            raise self.failure(f"It {cause}.")
        self.kill()

    def _describe_stall(self, limit: float) -> str:
        self.send(stacks=True)
        deadline, message = time.monotonic() + _TO_GIVE_STACKS, None
        while (message := self.receive(deadline)) is not None and "stacks" not in message:
            continue
        stacks = message["stacks"] if message else "It is in native code, and gave no stack.\n"
        return (
            f"It has stopped the clock: for {limit:g} seconds it did not wait in a way that "
            f"chainjig sees.\n{stacks}If it needs that long, raise `node.stall_limit`."
        )

    def failure(self, cause: str) -> ProgramError:
        """End it, and make the error for the test."""
        self.kill()
        lines = "".join(f"\n  {line}" for line in self.last_lines())
        output = f"\n\nIts last output:{lines}" if lines else ""
        return ProgramError(printable(f"The program {self.name} failed. {cause}{output}"))

    def terminate(self) -> None:
        """Ask it to end, and kill it if it has not after a moment."""
        if self.is_running:
            self._popen.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(_TO_END)
            self.kill()

    def kill(self) -> None:
        """End it and all that it has started."""
        if not self.is_running:
            return
        if sys.platform == "win32":
            command = ["taskkill", "/f", "/t", "/pid", str(self._popen.pid)]
            subprocess.run(command, capture_output=True, check=False)
        else:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)
        self._popen.wait()
        self.is_running, self.due, self.waits_outside = False, None, False
        self._listener.close()
        if self._link is not None:
            self._link.close()

    def keep_output(self) -> None:
        """Read its output, before its folder is removed."""
        self._kept_output = self._read_output(None)

    def _read_output(self, most: int | None) -> bytes:
        if self._kept_output is not None:
            return self._kept_output[-most:] if most else self._kept_output
        with self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - most, 0) if most else 0)
            return log.read()

    def output(self) -> str:
        """Give all that it has written."""
        return self._read_output(None).decode(errors="replace")

    def last_lines(self) -> list[str]:
        """Give the end of its output, without colours."""
        text = _COLOURS.sub("", self._read_output(_SHOWN_BYTES).decode(errors="replace"))
        return [shorten(line, _LONGEST_LINE) for line in text.splitlines()[-_SHOWN_LINES:]]

    def as_trace(self) -> TraceNode:
        """Show it in a report, with the end of its output."""
        state = "running" if self.is_running else "ended"
        return TraceNode(f"Program {self.name}", state, tuple(map(TraceNode, self.last_lines())))
