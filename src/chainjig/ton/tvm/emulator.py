"""The TVM, and the transactions around it."""

import binascii
import functools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from chainjig.core.npm import Package
from chainjig.ton.errors import EngineError
from chainjig.ton.packages import NEWEST_TVM, load_build
from chainjig.ton.threads import in_turn, when_free
from chainjig.ton.tvm.config import Config
from chainjig.ton.tvm.machine import THINNED, Answer, Job, Machine
from chainjig.wasm.modules import AbortError, TooDeepError
from chainjig.wasm.signals import interrupts_held

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Build, Process

_GLUE = "dist/executor/emulator-emscripten.js"
_EXPORTS = "run_get_method", "create_emulator", "emulate_with_emulator", "destroy_emulator"
_EMPTY_CELL = "te6ccgEBAQEAAgAAAA=="
#: How much of its log a transaction gives: the last 256 bytes, the last megabyte, or that with
#: each instruction's place, or with the stack too, which is several times slower.
LOG_END, LOG, LOG_WITH_PLACES, LOG_WITH_STACKS = 0, 1, 2, 4
LONGEST_LOG = 2**20
_Call = Callable[[Machine], Answer]


def method_id(name: str) -> int:
    return binascii.crc_hqx(name.encode(), 0) | 0x10000


class Context(NamedTuple):
    """What a get-method sees of the chain."""

    time: int
    address: str = "0:" + "c4" * 32
    balance: int = 10**9
    random_seed: str = "5e" * 32
    #: Their dictionary as a BOC in base64, or empty.
    libraries: str = ""
    #: A BOC in base64, in place of the emulator's own.
    config: str | None = None


class LogReader(Protocol):
    def feed(self, log: str, *, is_last: bool) -> None: ...


class GetResult(NamedTuple):
    exit_code: int
    gas_used: int
    log: str
    #: A BOC, in base64.
    stack: str


class JobResult(NamedTuple):
    log: str
    #: BOCs in base64. None where the account did not accept an external message.
    transaction: str | None = None
    account: str | None = None
    #: Where it did not: how its code ended, if it ran.
    exit_code: int | None = None


class Emulator:
    """Runs get-methods and transactions, for any thread. It starts again after `close`."""

    def __init__(self, package: Package, config: Config) -> None:
        self.package = package
        self.config = config
        #: By whether they print, which a process cannot change.
        self._machines: dict[bool, Machine] = {}

    @functools.cached_property
    def build(self) -> "Build":
        return load_build(self.package, _GLUE, _EXPORTS)

    def tvm_version(self, config: Config) -> int:
        """A config may ask for a newer one than the build has, and it then runs its newest."""
        return min(config.tvm_version, NEWEST_TVM.get(self.package.version, config.tvm_version))

    @property
    def process(self) -> "Process":
        """The one that prints."""
        return in_turn(lambda: self._machine(prints=True).process)

    def _machine(self, *, prints: bool) -> Machine:
        if prints not in self._machines:
            from chainjig.wasm.emscripten.program import Process

            build = self.build
            with interrupts_held():
                self._machines[prints] = Machine(Process(build), prints=prints)
        return self._machines[prints]

    def close(self) -> None:
        when_free(self._close)

    def _close(self) -> None:
        while self._machines:
            self._machines.popitem()[1].process.close()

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
        prints: bool = True,
        reader: LogReader | None = None,
    ) -> GetResult:
        """`code`, `stack` and `data` are BOCs in base64. `locate` logs each instruction's place.

        `reader` gets all of the log, however long that is.
        """
        params = {
            "code": code,
            "data": data,
            "verbosity": LOG_WITH_PLACES if locate else 0,
            "libs": context.libraries,
            "address": context.address,
            "unixtime": context.time,
            "balance": str(context.balance),
            "rand_seed": context.random_seed,
            "gas_limit": str(gas),
            "method_id": method_id,
        }

        def call(machine: Machine) -> Answer:
            config = context.config or self.config.boc
            machine.thinner.tap = functools.partial(reader.feed, is_last=False) if reader else None
            return machine.run_get_method(params, stack, config)

        output = self._run(call, prints=prints)
        if not output.get("success"):
            reason = output.get("error") or output.get("message", "")
            if reason == "Couldn't serialize stack":
                raise EngineError(
                    f"The TVM of {self.package} cannot return so large a result. Have the "
                    "get-method return less, or a cell."
                )
            raise EngineError(f"The TVM refused to start: {reason}")
        if reader:
            reader.feed(output["vm_log"].rpartition(THINNED)[2], is_last=True)
        return GetResult(
            output["vm_exit_code"], int(output["gas_used"]), output["vm_log"], output["stack"]
        )

    def run_transaction(self, job: Job, log: int = LOG_END) -> JobResult:
        """Prints are left out of the shortest log, as they are on the chain."""
        output = self._run(lambda machine: machine.run_transaction(job, log), prints=log == LOG)
        if output.get("success"):
            return JobResult(output["vm_log"], output["transaction"], output["shard_account"])
        if output.get("external_not_accepted"):
            ran = output["vm_log"]
            return JobResult(ran, exit_code=output["vm_exit_code"] if ran else None)
        reason = output.get("error") or output.get("message", "")
        if "before smart-contract execution" in reason:
            return JobResult("")
        raise EngineError(f"The emulator of {self.package} refused a transaction: {reason}")

    def _run(self, call: _Call, *, prints: bool) -> Answer:
        try:
            return in_turn(lambda: self._try(call, prints=prints))
        except TooDeepError:
            raise EngineError(
                f"The TVM of {self.package} ran out of stack: the method returns or prints a "
                "value that is nested too deeply."
            ) from None
        except AbortError as error:
            raise EngineError(f"The TVM of {self.package} crashed: {error}") from None

    def _try(self, call: _Call, *, prints: bool) -> Answer:
        try:
            return self._call(call, prints=prints)
        except AbortError as error:
            if isinstance(error, TooDeepError) or not prints:
                raise
            # The TVM aborts as it writes out a log that is not UTF-8, which a print can cause.
            # The log is whole in its memory then, and a run with no prints gives the rest. The
            # first try closed the process, so that memory holds no earlier log.
            dumps: list[bytes] = []
            with suppress(AbortError):
                return self._call(call, prints=True, dumps=dumps)
            output = self._call(call, prints=False)
            logs = _logs_like(output.get("vm_log", "").encode(), dumps[0])
            if not (log := max(logs, key=len, default=None)):
                raise
            return output | {"vm_log": log.decode(errors="backslashreplace")}

    def _call(self, call: _Call, *, prints: bool, dumps: list[bytes] | None = None) -> Answer:
        """After an abort, `dumps` gets the TVM's memory."""
        machine = self._machine(prints=prints)
        with interrupts_held():
            try:
                return call(machine)
            except BaseException:
                if dumps is not None:
                    dumps.append(machine.process.memory.dump())
                self._machines.pop(prints).process.close()
                raise


def _logs_like(model: bytes, memory: bytes) -> Iterator[bytes]:
    """The C++ strings, each an address and then a size, that start and end as `model` does."""
    lines = model.splitlines(keepends=True)
    for start in re.finditer(re.escape(lines[0]), memory) if lines else ():
        address = start.start()
        for field in re.finditer(re.escape(address.to_bytes(4, "little")), memory):
            end = address + int.from_bytes(memory[field.end() : field.end() + 4], "little")
            if memory.endswith(lines[-1] + b"\0", address, end + 1):
                yield memory[address:end]
