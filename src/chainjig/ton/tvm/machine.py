"""One running copy of the emulator (emulator/emulator-emscripten.cpp in the ton repository)."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from chainjig.core.errors import InputError
from chainjig.ton.cells.dictionaries import build
from chainjig.ton.cells.raw import RawCell
from chainjig.ton.tvm.thinning import LogThinner

if TYPE_CHECKING:
    from chainjig.wasm.emscripten.program import Process

#: Configs are large, and a test may make any number of them.
_MOST_KEPT = 8
#: The emulator keeps its libraries until it is given others, and takes no empty dictionary. No
#: cell has this key as its hash.
_NO_LIBRARIES = {0: RawCell(0, 0, RawCell())}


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
    """Whether it prints is fixed by its first run. Interrupts must be held around any use."""

    def __init__(self, process: "Process") -> None:
        self.process = process
        self.thinner = LogThinner(self.process.memory)
        self.process.on_heartbeat = self.thinner.thin
        self._configs: dict[str, int] = {}
        self._emulators: dict[tuple[str, int], int] = {}
        self._libraries: dict[int, str] = {}

    def run_get_method(self, params: Mapping[str, object], stack: str, config: str) -> Answer:
        pointer = self._config(config)
        texts = self.process.lend_strings(json.dumps(params), stack)
        return self._answer(self.process.call("run_get_method", *texts, pointer))

    def run_transaction(self, job: Job, verbosity: int, *, prints: bool) -> Answer:
        config, libraries = job.config, job.libraries
        emulator, self.thinner.tap = self._emulator(config, verbosity), None
        params = {
            "utime": job.time,
            "lt": str(job.logical_time),
            "rand_seed": job.random_seed,
            "ignore_chksig": False,
            "debug_enabled": prints,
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
