"""Joins the test's clock, and runs the program as `python` would."""

from __future__ import annotations

import _thread
import atexit
import json
import mmap
import os
import runpy
import signal
import socket
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from . import threads, times
from .clock import Clock
from .error_watcher import ErrorWatcher
from .loaded import format_error, format_frames
from .sockets import Traffic

_receive = socket.socket.recv


def main(plan_file: str) -> None:
    """Run what the test has written to this file."""
    plan = json.loads(Path(plan_file).read_bytes())
    clock = _join(plan)
    try:
        if plan["preload"]:
            _preload(plan["preload"], plan["url"])
        try:
            _run(plan["command"])
        except SystemExit as request:
            if request.code not in (None, 0):
                raise
        threads.join_all()
    except BaseException as error:
        clock.tell({"failure": f"It crashed:\n{format_error(error)}"})
        sys.exit(1)


def _join(plan: dict[str, Any]) -> Clock:
    link = socket.create_connection(("127.0.0.1", plan["link"]))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.sendall(plan["token"].encode())
    with Path(plan["clock"]).open("r+b") as file:
        clock = Clock(mmap.mmap(file.fileno(), 0), link)
    traffic, watcher = Traffic(clock, dict(plan["port_map"])), ErrorWatcher(clock)
    times.install(clock, plan["real_nonces_in"])
    threads.install(clock, watcher)
    traffic.install()
    watcher.install()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=clock.detach_fork)
    # This is the last handler to run. After it, no other thread does.
    atexit.register(clock.detach)
    _thread.start_new_thread(_serve_requests, (link, clock, traffic))
    return clock


def _serve_requests(link: socket.socket, clock: Clock, traffic: Traffic) -> None:
    """Do what the test asks, and end the program if the test's process is gone."""
    unread = b""
    with suppress(OSError):
        while data := _receive(link, 65536):
            # No finaliser of the program's may run on this thread.
            with clock.mutex:
                *lines, unread = (unread + data).split(b"\n")
                for request in map(json.loads, lines):
                    if "inside" in request:
                        traffic.inside.update(request["inside"])
                    elif "horizon" in request:
                        clock.go_on(request["horizon"])
                    else:
                        clock.tell({"stacks": _stacks(clock)})
    if hasattr(os, "killpg"):
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _stacks(clock: Clock) -> str:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    running = clock.running_threads()
    return "".join(
        f"Its thread {names.get(ident)!r} is at:\n{format_frames(traceback.extract_stack(frame))}"
        for ident, frame in sys._current_frames().items()
        if ident in running
    )


def _preload(file: str, url: str) -> None:
    """Lead the program's SDK to the node, and that of each Python that it starts."""
    site = Path(__file__).with_name("site")
    os.environ["CHAINJIG_PRELOAD"] = json.dumps([file, url])
    runpy.run_path(str(site / "sitecustomize.py"))
    paths = filter(None, [str(site), os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def _run(command: list[str]) -> None:
    if command[0] == "-m":
        sys.argv = command[1:]
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module(command[1], run_name="__main__", alter_sys=True)
        return
    script = Path(command[0]).absolute()
    sys.argv = command
    # A subnet's scripts import its package from the project's folder, as an editable install lets.
    sys.path[:] = [str(script.resolve().parent), *sys.path, str(Path.cwd())]
    program = sys.modules["__main__"] = ModuleType("__main__")
    program.__file__ = str(script)
    exec(compile(script.read_bytes(), script, "exec", dont_inherit=True), vars(program))
