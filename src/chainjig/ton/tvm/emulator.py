"""The TVM and its transactions (emulator/emulator-emscripten.cpp in the ton repository)."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from chainjig.core.errors import InputError
from chainjig.core.npm import Package
from chainjig.ton.cells.dictionaries import build
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.cells.vm_stack import write_stack
from chainjig.ton.errors import EngineError
from chainjig.ton.packages import load_build
from chainjig.ton.threads import in_turn, when_free
from chainjig.ton.tvm import blocks, instructions
from chainjig.ton.tvm.thinning import THINNED, LogThinner
from chainjig.wasm.modules import AbortError, TooDeepError
from chainjig.wasm.signals import interrupts_held

if TYPE_CHECKING:
    from chainjig.ton.tvm.config import Config
    from chainjig.wasm.emscripten.program import Build, Process

#: How many configs a process keeps. They are large, and a test may make any number of them.
_MOST_KEPT = 8
#: The dictionary that stands for no libraries. The emulator keeps its libraries until it is given
#: others, and takes no empty dictionary. No cell has this key as its hash.
_NO_LIBRARIES = {0: RawCell(0, 0, RawCell())}
#: The exports that `tuning` adds. One takes whether the log is to be brief. The other takes the
#: address of a table of what child VMs have run, or 0.
SET_BRIEF, SET_SEEN = "chainjig_set_brief", "chainjig_set_seen"
SEEN_BITS = 2**21
GLUE = "dist/executor/emulator-emscripten.js"
_EXPORTS = "run_get_method", "create_emulator", "emulate_with_emulator", "destroy_emulator"
EMPTY_STACK = "te6ccgEBAQEABQAABgAAAA=="
_EMPTY_CELL = "te6ccgEBAQEAAgAAAA=="
NO_ACCOUNT = RawCell(0, 256 + 64, RawCell(0, 1)).to_boc()
#: An empty external message to the address zero.
_EMPTY_EXTERNAL = RawCell(0b1000_100 << 270, 277)
#: How much of its log a transaction gives: the last 256 bytes, the last megabyte, or that with
#: each instruction's place, or with the stack too, which is several times slower.
LOG_END, LOG, LOG_WITH_PLACES, LOG_WITH_STACKS = 0, 1, 2, 4
LONGEST_LOG = 2**20
#: The gas up to which a run is inspected for later rules, as a log with stacks cannot be thinned.
GAS_INSPECTED = 3_000_000
_DROP_AND_VALIDATE = bytes.fromhex("30F921")
_BOOLEANS = {False: "false", True: "true"}
_parse_json = json.JSONDecoder(strict=False).raw_decode
_Call = Callable[["Machine"], dict[str, Any]]


class Job(NamedTuple):
    """All that decides a transaction, so it can be run again for its log. BOCs are in base64."""

    account: str
    message: str
    time: int
    logical_time: int
    #: The block's seed in hex. It is never zero, for which the emulator draws one of its own.
    random_seed: str
    libraries: str
    config: str
    #: The event "tick" or "tock", in place of a message.
    event: str = ""
    previous_blocks: str = ""


class Machine:
    """One process of the emulator, with the configs that it has parsed.

    Whether it prints cannot change after its first run. Hold interrupts around any use.
    """

    def __init__(self, process: "Process", *, prints: bool) -> None:
        self.process, self._prints = process, prints
        self.thinner = LogThinner(self.process.memory)
        self.process.on_heartbeat = self.thinner.thin
        self._configs: dict[str, int] = {}
        self._emulators: dict[tuple[str, int], int] = {}
        self._libraries: dict[int, str] = {}
        self._is_brief = False

    def log_briefly(self, is_brief: bool) -> None:
        """Choose whether the log leaves out most instructions. Only a build that we know can."""
        if is_brief != self._is_brief and self.process.has(SET_BRIEF):
            self.process.call(SET_BRIEF, is_brief)
        self._is_brief = is_brief

    def run_get_method(self, fields: str, stack: str, config: str) -> dict[str, Any]:
        """Run a get-method. `fields` are those of a JSON object, without its braces."""
        pointer = self._config(config)
        text = f'{{{fields},"debug_enabled":{_BOOLEANS[self._prints]}}}'
        texts = self.process.lend_strings(text, stack)
        return _output(self.process.ask("run_get_method", *texts, pointer))

    def with_seen(self, seen: bytes | None, call: _Call) -> dict[str, Any]:
        """Make a call with a table of what has run. Its output gets the table after it."""
        if seen is None or not self.process.has(SET_SEEN):
            return call(self)
        table = self.process.new_string(seen)
        self.process.call(SET_SEEN, table)
        output = call(self)
        output["seen"] = self.process.memory.read(table, len(seen))
        self.process.call(SET_SEEN, 0)
        self.process.call("free", table)
        return output

    def run_transaction(self, job: Job, verbosity: int) -> dict[str, Any]:
        """Run a job at a level of logging, and give the emulator's JSON."""
        config, libraries = job.config, job.libraries
        emulator, self.thinner.tap = self._emulator(config, verbosity), None
        # All these are numbers, hex or base64, so they need no escaping.
        params = (
            f'{{"utime":{job.time:d},"lt":"{job.logical_time}","rand_seed":"{job.random_seed}",'
            f'"ignore_chksig":false,"debug_enabled":{_BOOLEANS[self._prints]}'
        )
        if job.event:
            params += f',"is_tick_tock":true,"is_tock":{_BOOLEANS[job.event == "tock"]}'
        if job.previous_blocks:
            params += f',"prev_blocks_info":"{job.previous_blocks}"'
        texts = job.account, job.message, params + "}"
        if libraries == self._libraries[emulator]:
            pointers = [0, *self.process.lend_strings(*texts)]
        else:
            given = libraries or (build(_NO_LIBRARIES, 256) or RawCell()).to_boc()
            pointers = self.process.lend_strings(given, *texts)
            self._libraries[emulator] = libraries
        answer = _output(self.process.ask("emulate_with_emulator", emulator, *pointers))
        if answer.get("fail"):
            # It has destroyed the emulator.
            del self._emulators[config, verbosity], self._libraries[emulator]
        return answer

    def _config(self, config: str) -> int:
        if config not in self._configs:
            if len(self._configs) == _MOST_KEPT:
                self.process.call("free", self._configs.pop(next(iter(self._configs))))
            self._configs[config] = self.process.new_string(config.encode())
        return self._configs[config]

    def _emulator(self, config: str, verbosity: int) -> int:
        if (config, verbosity) not in self._emulators:
            if len(self._emulators) == _MOST_KEPT:
                oldest = self._emulators.pop(next(iter(self._emulators)))
                self.process.call("destroy_emulator", oldest)
                del self._libraries[oldest]
            emulator = self.process.call("create_emulator", self._config(config), verbosity)
            if not emulator:
                raise InputError(
                    "The emulator cannot read the config. Give a whole one, as a node has it."
                )
            self._emulators[config, verbosity], self._libraries[emulator] = emulator, ""
        return self._emulators[config, verbosity]


def _output(text: bytes) -> dict[str, Any]:
    answer = _parse_json(text.decode(errors="replace"))[0]
    output: dict[str, Any] = answer.get("output", answer)
    return output


class Context(NamedTuple):
    """What a get-method sees of the chain."""

    time: int
    address: str = "0:" + "c4" * 32
    balance: int = 10**9
    random_seed: str = "5e" * 32
    #: The dictionary of libraries as a BOC in base64, or empty.
    libraries: str = ""
    #: A config as a BOC in base64, in place of the emulator's own.
    config: str | None = None
    #: The version that that config asks for.
    tvm_version: int | None = None
    #: How many blocks the chain has made.
    steps: int = 0


class LogReader(Protocol):
    """What takes a log in pieces, as a run writes it."""

    def feed(self, log: str, *, is_last: bool) -> None:
        """Take the next piece of the log."""


class GetResult(NamedTuple):
    """How a get-method ended."""

    exit_code: int
    gas_used: int
    log: str
    #: The stack that it left, as a BOC in base64.
    stack: str
    #: The table that it was given, with what it ran added. None if this build keeps no table.
    seen: bytes | None = None


class JobResult(NamedTuple):
    """How a transaction ended, or how its external message was refused."""

    log: str
    #: The transaction and the account after it, as BOCs in base64. They are None where the account
    #: did not accept an external message.
    transaction: str | None = None
    account: str | None = None
    #: How the code ended that did not accept an external message, if any ran.
    exit_code: int | None = None
    #: Register c5 as the code left it, if it succeeded.
    actions: str | None = None


class Emulator:
    """The TVM for get-methods and transactions, for any thread. It starts again after `close`."""

    def __init__(self, package: Package, config: "Config") -> None:
        self.package = package
        self.config = config
        #: The machines by whether they print, which a process cannot change.
        self._machines: dict[bool, Machine] = {}
        #: A hash of each way to a signature check that is known to meet no later rule.
        self.cleared_paths: set[int] = set()

    @functools.cached_property
    def build(self) -> "Build":
        """The emulator's WebAssembly, which is tuned and loaded when it is first needed."""
        from chainjig.ton.tvm.tuning import tuned, tuning_key

        return load_build(self.package, GLUE, _EXPORTS, tune=tuned, tuning_key=tuning_key())

    def fault_in(self, config: "Config") -> str | None:
        """Say why no transaction can run with a config, if that is so."""
        try:
            self.run_transaction(
                Job(NO_ACCOUNT, _EMPTY_EXTERNAL.to_boc(), 1, 1, "1" * 64, "", config.boc)
            )
        except EngineError as error:
            return str(error)
        return None

    def is_point(self, number: int) -> bool:
        """Tell whether a number is a valid point of Ristretto255."""
        stack = write_stack([number]).to_boc()
        code = RawCell.of_bytes(_DROP_AND_VALIDATE).to_boc()
        return not self.run_get_method(code, 0, stack, 10_000, Context(time=1)).exit_code

    @property
    def process(self) -> "Process":
        """The process that prints. Reading this starts it."""
        return in_turn(lambda: self._machine(prints=True).process)

    def _machine(self, *, prints: bool) -> Machine:
        if prints not in self._machines:
            from chainjig.wasm.emscripten.program import Process

            build = self.build
            with interrupts_held():
                self._machines[prints] = Machine(Process(build), prints=prints)
        return self._machines[prints]

    def close(self) -> None:
        """Free the processes, as soon as no thread is inside an engine."""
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
        brief: bool = False,
        reader: LogReader | None = None,
        seen: bytes | None = None,
    ) -> GetResult:
        """Run a get-method. Raises UnsupportedError if it meets a rule that the emulator lacks.

        `code`, `stack` and `data` are BOCs in base64. `locate` logs each instruction's place.
        `reader` gets all of the log, however long that is. A `brief` log is much quicker. It has
        marks, prints and exceptions, but only the instructions that `tuning` lists. With `seen`, a
        table of SEEN_BITS, the log tells which child VMs went a way that the table lacked.
        """
        # All these are numbers, hex or base64, so they need no escaping.
        fields = (
            f'"code":"{code}","data":"{data}","libs":"{context.libraries}",'
            f'"address":"{context.address}","unixtime":{context.time:d},"method_id":{method_id:d},'
            f'"balance":"{context.balance:d}","rand_seed":"{context.random_seed}"'
        )
        config = context.config or self.config.boc

        def run(verbosity: int, gas: int, **how: bool) -> dict[str, Any]:
            def call(machine: Machine) -> dict[str, Any]:
                tap = functools.partial(reader.feed, is_last=False) if reader else None
                machine.thinner.tap = tap
                all_fields = f'{fields},"verbosity":{verbosity},"gas_limit":"{gas:d}"'
                return machine.run_get_method(all_fields, stack, config)

            return self._run(lambda machine: machine.with_seen(seen, call), **how)

        verbosity = LOG_WITH_PLACES if locate else 0
        output = run(verbosity, gas, prints=prints, brief=brief)
        paths = _distinct_paths(output)
        if blocks.are_read(paths):
            fields += f',"prev_blocks_info":"{blocks.previous(context.time, context.steps)}"'
            output = run(verbosity, gas, prints=prints, brief=brief)
            paths = _distinct_paths(output)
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
        version = context.tvm_version or self.config.tvm_version
        is_behind = self.config.emulator_version < instructions.LAST_CHANGE and version >= 13
        # A run with places repeats one that has been checked.
        if is_behind and not locate and instructions.suspects(paths):
            with_stacks = run(LOG_WITH_STACKS, min(gas, GAS_INSPECTED), prints=False)
            inputs = code, data, stack, context.libraries
            inspection = instructions.Inspection(version, inputs, self.is_point)
            inspection.check(with_stacks.get("vm_log", ""))
        ending = output["vm_exit_code"], int(output["gas_used"])
        return GetResult(*ending, output["vm_log"], output["stack"], output.get("seen"))

    def run_transaction(
        self, job: Job, log: int = LOG_END, *, prints: bool = False, brief: bool = False
    ) -> JobResult:
        """Run a job. `log` is a level such as LOG, and `brief` is as for a get-method."""
        output = self._run(
            lambda machine: machine.run_transaction(job, log), prints=prints, brief=brief
        )
        if output.get("success"):
            transaction, account = output["transaction"], output["shard_account"]
            return JobResult(output["vm_log"], transaction, account, actions=output["actions"])
        if output.get("external_not_accepted"):
            ran = output["vm_log"]
            return JobResult(ran, exit_code=output["vm_exit_code"] if ran else None)
        reason = output.get("error") or output.get("message", "")
        if "before smart-contract execution" in reason:
            return JobResult("")
        raise EngineError(f"The emulator of {self.package} refused a transaction: {reason}")

    def _run(self, call: _Call, *, prints: bool, brief: bool = False) -> dict[str, Any]:
        try:
            return in_turn(lambda: self._try(call, prints=prints, brief=brief))
        except TooDeepError:
            raise EngineError(
                f"The TVM of {self.package} ran out of stack: the method returns or prints a "
                "value that is nested too deeply."
            ) from None
        except AbortError as error:
            raise EngineError(f"The TVM of {self.package} crashed: {error}") from None

    def _try(self, call: _Call, *, prints: bool, brief: bool) -> dict[str, Any]:
        try:
            return self._call(call, prints=prints, brief=brief)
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

    def _call(
        self, call: _Call, *, prints: bool, brief: bool = False, dumps: list[bytes] | None = None
    ) -> dict[str, Any]:
        """Make a call, and close the process if it fails. `dumps` then gets the TVM's memory."""
        machine = self._machine(prints=prints)
        with interrupts_held():
            try:
                machine.log_briefly(brief)
                return call(machine)
            except BaseException:
                if dumps is not None:
                    dumps.append(machine.process.memory.dump())
                self._machines.pop(prints).process.close()
                raise


def _distinct_paths(output: Mapping[str, Any]) -> str:
    """Give a log for searching. Most inputs of a batch go the same way, and count once."""
    log: str = output.get("vm_log", "")
    return "".join(set(log.split("execute RUNVM"))) if len(log) > instructions.SHORT_LOG else log


def _logs_like(model: bytes, memory: bytes) -> Iterator[bytes]:
    """Find the C++ strings, each an address and a size, that start and end as `model` does."""
    lines = model.splitlines(keepends=True)
    for start in re.finditer(re.escape(lines[0]), memory) if lines else ():
        address = start.start()
        for field in re.finditer(re.escape(address.to_bytes(4, "little")), memory):
            end = address + int.from_bytes(memory[field.end() : field.end() + 4], "little")
            if memory.endswith(lines[-1] + b"\0", address, end + 1):
                yield memory[address:end]
