"""The TVM."""

import base64
import functools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from chainjig.core.cache import cached_json, digest
from chainjig.core.errors import InputError, place
from chainjig.core.npm import Package
from chainjig.ton.engine.packages import embedded_base64, hosting, load_build
from chainjig.ton.errors import EngineError
from chainjig.wasm.errors import AbortError, TooDeepError
from chainjig.wasm.signals import interrupts_held

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Build, Process

_GLUE, _DEFAULT_CONFIG = "dist/executor/emulator-emscripten.js", "dist/config/defaultConfig.js"
_BOC_MAGIC = bytes.fromhex("b5ee9c72")
_EMPTY_CELL = "te6ccgEBAQEAAgAAAA=="
_VERSION_PARAM = 8


class Config(NamedTuple):
    #: A BOC, in base64.
    boc: str
    tvm_version: int


class Context(NamedTuple):
    """What a get-method sees of the chain."""

    time: int
    address: str = "0:" + "c4" * 32
    balance: int = 10**9
    random_seed: str = "5e" * 32


class GetResult(NamedTuple):
    exit_code: int
    gas_used: int
    log: str
    #: A BOC, in base64.
    stack: str


def load_config(package: Package, path: Path | None) -> Config:
    """The package's snapshot of mainnet, or a BOC file: binary, hex or base64."""
    if path is not None:
        try:
            content = path.read_bytes()
        except OSError as error:
            raise InputError(
                f"Cannot read ton.config, {place(str(path))}: {error.strerror}."
            ) from None
        return Config(*cached_json(f"tvm/{digest(content)}", lambda: _read_config(content, path)))
    with hosting(package):
        name = f"tvm/{package.fingerprint(_DEFAULT_CONFIG)}"
        read = functools.partial(embedded_base64, package, _DEFAULT_CONFIG, b"te6cc")
        return Config(*cached_json(name, lambda: _read_config(read(), Path(_DEFAULT_CONFIG))))


def _read_config(content: bytes, path: Path) -> Config:
    from pytoniq_core import Cell, HashMap

    try:
        root = Cell.one_from_boc(
            content if content[:4] == _BOC_MAGIC else content.decode("utf-8-sig").strip()
        )
        params = HashMap.parse(root.begin_parse(), 32) or {}
        version = params[_VERSION_PARAM].load_ref().begin_parse().skip_bits(8).load_uint(32)
    except Exception:
        raise InputError(
            f"ton.config, {place(str(path))}, is not a BOC of the config dictionary with its "
            f"parameter {_VERSION_PARAM}. Give it as binary, hex or base64."
        ) from None
    return Config(base64.b64encode(root.to_boc()).decode(), version)


class Emulator:
    def __init__(self, package: Package, config: Config) -> None:
        self.package = package
        self.config = config
        self._running: tuple[Process, int] | None = None

    @functools.cached_property
    def build(self) -> "Build":
        return load_build(self.package, _GLUE, ("run_get_method",))

    @property
    def process(self) -> "Process":
        return self._start()[0]

    def _start(self) -> tuple["Process", int]:
        if self._running is None:
            from chainjig.ton.engine.long_logs import LogThinner
            from chainjig.wasm.emscripten.program import Process

            build = self.build
            with interrupts_held():
                process = Process(build)
                process.on_heartbeat = LogThinner(process.memory).thin
                self._running = process, process.new_string(self.config.boc.encode())
        return self._running

    def close(self) -> None:
        if self._running is not None:
            process, self._running = self._running[0], None
            process.close()

    def run_get_method(
        self,
        code: str,
        method_id: int,
        stack: str,
        gas: int,
        context: Context,
        *,
        data: str = _EMPTY_CELL,
        locate: bool = False,
    ) -> GetResult:
        """`code`, `stack` and `data` are BOCs in base64. `locate` logs each instruction's place."""
        params = {
            "code": code,
            "data": data,
            "verbosity": 2 if locate else 0,
            "libs": "",
            "address": context.address,
            "unixtime": context.time,
            "balance": str(context.balance),
            "rand_seed": context.random_seed,
            "gas_limit": str(gas),
            "method_id": method_id,
            "debug_enabled": True,
        }
        try:
            output = self._run(params, stack)
        except TooDeepError:
            raise EngineError(
                f"The TVM of {self.package} ran out of stack: the method returns or prints a "
                "value that is nested too deeply."
            ) from None
        except AbortError as error:
            raise EngineError(f"The TVM of {self.package} crashed: {error}") from None
        if not output.get("success"):
            raise EngineError(
                f"The TVM refused to start: {output.get('error') or output.get('message')}"
            )
        return GetResult(
            output["vm_exit_code"], int(output["gas_used"]), output["vm_log"], output["stack"]
        )

    def _run(self, params: dict[str, Any], stack: str) -> Any:
        try:
            return self._call(params, stack)
        except TooDeepError:
            raise
        except AbortError:
            # The TVM aborts as it writes out a log that is not UTF-8, which a print can cause.
            # The log is whole in its memory then, and a run with no prints gives the rest. The
            # first try closed the process, so that memory holds no earlier log.
            dumps: list[bytes] = []
            with suppress(AbortError):
                return self._call(params, stack, dumps)
            try:
                output = self._call(params | {"debug_enabled": False}, stack)
            finally:
                # A process keeps the first choice that it is given.
                self.close()
            logs = _logs_like(output.get("vm_log", "").encode(), dumps[0])
            if not (log := max(logs, key=len, default=None)):
                raise
            return output | {"vm_log": log.decode(errors="backslashreplace")}

    def _call(self, params: dict[str, Any], stack: str, dumps: list[bytes] | None = None) -> Any:
        """After an abort, `dumps` gets the TVM's memory."""
        process, config = self._start()
        with interrupts_held():
            try:
                pointers = [process.new_string(t.encode()) for t in (json.dumps(params), stack)]
                text = process.take_string(process.call("run_get_method", *pointers, config))
                for pointer in pointers:
                    process.call("free", pointer)
            except BaseException:
                if dumps is not None:
                    dumps.append(process.memory.dump())
                self.close()
                raise
        answer = json.loads(text.decode(errors="replace"), strict=False)
        return answer.get("output", answer)


def _logs_like(model: bytes, memory: bytes) -> Iterator[bytes]:
    """The C++ strings, each an address and then a size, that start and end as `model` does."""
    lines = model.splitlines(keepends=True)
    for start in re.finditer(re.escape(lines[0]), memory) if lines else ():
        address = start.start()
        for field in re.finditer(re.escape(address.to_bytes(4, "little")), memory):
            end = address + int.from_bytes(memory[field.end() : field.end() + 4], "little")
            if memory.endswith(lines[-1] + b"\0", address, end + 1):
                yield memory[address:end]
