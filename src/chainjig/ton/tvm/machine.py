"""One running copy of the emulator (emulator/emulator-emscripten.cpp in the ton repository)."""

import json
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from chainjig.core.errors import InputError
from chainjig.ton.cells.dictionaries import build
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.errors import LongLogError

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Process
    from chainjig.wasm.emscripten.system import Memory

#: Configs are large, and a test may make any number of them.
_MOST_KEPT = 8
#: The emulator keeps its libraries until it is given others, and takes no empty dictionary. No
#: cell has this key as its hash.
_NO_LIBRARIES = {0: RawCell(0, 0, RawCell())}
_MEGABYTE = 2**20
_LONGEST_WHOLE_LOG, _MOST_PRINTED = 6 * _MEGABYTE, 20 * _MEGABYTE
#: The end tells where a run stopped.
_KEPT_AT_THE_END = 2**16
THINNED = "\nexecute (thinned)"
_STARTS = b"execute ", b"code cell hash"
_WORTH_KEEPING = re.compile(rb"\n(?:#DEBUG#|execute DEBUGSTR|Child VM finished)[^\n]*")


class Job(NamedTuple):
    """All that decides a transaction, so it can be run again for its log. BOCs are in base64."""

    account: str
    message: str
    time: int
    logical_time: int
    #: Not zero, for which the emulator draws one of its own.
    random_seed: str
    libraries: str
    config: str


class Answer(TypedDict, total=False):
    success: bool
    fail: bool
    external_not_accepted: bool
    error: str
    message: str
    vm_log: str
    vm_exit_code: int
    gas_used: str
    stack: str
    transaction: str
    shard_account: str


class Machine:
    """Whether it prints cannot change after its first run. Hold interrupts around any use."""

    def __init__(self, process: "Process", *, prints: bool) -> None:
        self.process, self._prints = process, prints
        self.thinner = LogThinner(self.process.memory)
        self.process.on_heartbeat = self.thinner.thin
        self._configs: dict[str, int] = {}
        self._emulators: dict[tuple[str, int], int] = {}
        self._libraries: dict[int, str] = {}

    def run_get_method(self, params: Mapping[str, object], stack: str, config: str) -> Answer:
        pointer = self._config(config)
        text = json.dumps({**params, "debug_enabled": self._prints})
        texts = self.process.lend_strings(text, stack)
        return self._answer(self.process.call("run_get_method", *texts, pointer))

    def run_transaction(self, job: Job, verbosity: int) -> Answer:
        config, libraries = job.config, job.libraries
        emulator, self.thinner.tap = self._emulator(config, verbosity), None
        params = {
            "utime": job.time,
            "lt": str(job.logical_time),
            "rand_seed": job.random_seed,
            "ignore_chksig": False,
            "debug_enabled": self._prints,
        }
        texts = job.account, job.message, json.dumps(params)
        if libraries == self._libraries[emulator]:
            pointers = [0, *self.process.lend_strings(*texts)]
        else:
            given = libraries or (build(_NO_LIBRARIES, 256) or RawCell()).to_boc()
            pointers = self.process.lend_strings(given, *texts)
            self._libraries[emulator] = libraries
        answer = self._answer(self.process.call("emulate_with_emulator", emulator, *pointers))
        if answer.get("fail"):
            # It has destroyed the emulator.
            del self._emulators[config, verbosity], self._libraries[emulator]
        return answer

    def _answer(self, pointer: int) -> Answer:
        text = self.process.take_string(pointer).decode(errors="replace")
        answer = json.loads(text, strict=False)
        output: Answer = answer.get("output", answer)
        return output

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


class LogThinner:
    """Keeps a long run's log small.

    The emulator logs every instruction, cannot be told not to, and copies the log many times: an
    empty loop would take 120 MB for each million gas. So while it runs, we find the C++ string that
    it appends to, and drop the lines of instructions from the middle.
    """

    def __init__(self, memory: "Memory") -> None:
        self._memory = memory
        #: Gets each stretch of the log before it is thinned. THINNED then marks that one's end.
        self.tap: Callable[[str], None] | None = None
        #: The size that each likely string had at the last look, by its place in the stack.
        self._sizes: dict[int, int] = {}

    def thin(self, stack: range) -> None:
        before, self._sizes = self._sizes, dict(self._long_logs(stack))
        for field, size in self._sizes.items():
            # The stack also has remains of strings that are gone. Only a live one changes.
            if size >= _LONGEST_WHOLE_LOG and before.get(field, size) < size:
                self._sizes[field] = self._rewrite(field, size)

    def _long_logs(self, stack: range) -> Iterator[tuple[int, int]]:
        """A long string is its address, its size, and its room with the top bit set."""
        words = struct.unpack(f"<{len(stack) // 4}I", self._memory.read(stack.start, len(stack)))
        end = self._memory.size()
        for index, room in enumerate(words[2:]):
            if room >> 31:
                address, size = words[index : index + 2]
                if (
                    _KEPT_AT_THE_END < size < room - 2**31 < end - address
                    and self._memory.read(address, 16).startswith(_STARTS)
                    and self._memory.read(address + size - 1, 2) == b"\n\0"
                ):
                    yield stack.start + 4 * index, size

    def _rewrite(self, field: int, size: int) -> int:
        address = self._memory.read_word(field)
        log = self._memory.read(address, size)
        start, end = log.index(b"\n"), log.rindex(b"\nexecute ", 0, size - _KEPT_AT_THE_END)
        kept = [log[:start], *_WORTH_KEEPING.findall(log, start, end)]
        if self.tap:
            self.tap(log[: end + 1].decode(errors="replace").rpartition(THINNED)[2])
            kept.append(THINNED.encode())
        thinned = b"".join([*kept, log[end:]])
        if len(thinned) > _MOST_PRINTED:
            raise LongLogError(
                f"The run printed more than {_MOST_PRINTED // _MEGABYTE} MB, so it was stopped. "
                "Is a print inside an endless loop?"
            )
        self._memory.write(address, thinned + b"\0")
        self._memory.write_word(field + 4, len(thinned))
        return len(thinned)
