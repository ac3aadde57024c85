"""The bittensor SDK's `Substrate` protocol over dicts, for `Client(substrate=...)`."""

import asyncio
import copy
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Concatenate, NamedTuple, NoReturn, ParamSpec, TypeVar

from chainjig.bittensor.calls import (
    DEFAULT_FEE,
    ComposedCall,
    block_hash_of,
    failure_result,
    success_result,
    unawaited_result,
)
from chainjig.bittensor.loose import LooseRules
from chainjig.bittensor.sdk import sdk
from chainjig.bittensor.store import Store
from chainjig.bittensor.typed import TypedRules
from chainjig.core.errors import ChainjigError, InputError, UnsupportedError, did_you_mean
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.runtime.validity import refusal
from chainjig.substrate.scale.encoder import account_id
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.keys import SCHEMES, is_signed_by
from chainjig.substrate.scale.wire import from_hex, to_hex
from chainjig.substrate.sources import SourceName

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_BLOCK = 100
#: A program that waits for what never happens then fails, and does not hang.
_MAX_STREAMED_BLOCKS = 10_000
#: Turns of the event loop in which other tasks may submit the nonces before one that waits.
_TURNS_TO_FILL_A_GAP = 1000


class Submission(NamedTuple):
    call: Any
    signer: str
    options: dict[str, Any]


def _noticed(
    method: Callable[Concatenate["FakeSubstrate", P], Awaitable[T]],
) -> Callable[Concatenate["FakeSubstrate", P], Awaitable[T]]:
    """A program may swallow our error, so the test's report repeats it."""

    @functools.wraps(method)
    async def noting(fake: "FakeSubstrate", /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(fake, *args, **kwargs)
        except ChainjigError as error:
            fake.notices.append(f"FakeSubstrate refused a {method.__name__}: {error}")
            raise

    return noting


def _forked(attributes: dict[str, Any]) -> dict[str, Any]:
    """What the containers hold is never changed in place, so it is shared."""
    return {
        name: copy.copy(part) if isinstance(part, dict | list | Store) else part
        for name, part in attributes.items()
    }


class FakeSubstrate:
    """It records submissions, and never applies them."""

    def __init__(
        self, metadata: Metadata | SourceName | None = None, *, check_names: bool = False
    ) -> None:
        """With no metadata, `check_names` holds names to the installed SDK's bindings."""
        self.fee = sdk("balance").Balance.from_rao(DEFAULT_FEE)
        self.metadata = None if metadata is None else Metadata.load(metadata)
        self._rules = TypedRules(self.metadata) if self.metadata else LooseRules(check_names)
        self._store = Store(self._rules)
        self._constants: dict[tuple[str, str], Any] = {}
        self._results: dict[tuple[str, str], Any] = {}
        self._events: dict[int, list[Any]] = {}
        #: The nonces that each address has used, which may have gaps.
        self._nonces: dict[str, frozenset[int]] = {}
        self._prepared: dict[bytes, Any] = {}
        self.token_symbols: dict[int, str] = {}
        self.connected = self.closed = False
        self.block = self.finalized = _FIRST_BLOCK
        self.runtime_spec_version = self._rules.spec_version
        self.weight = {"ref_time": 1_000_000, "proof_size": 3_593}
        self.mev_key: bytes | None = None
        self.submissions: list[Submission] = []
        #: Calls that were signed but not sent, such as the one inside a shielded submission.
        self.signed: list[Submission] = []
        #: What the next submissions give, and what `find_extrinsic` does. Then both succeed.
        self.pending_results: list[Any] = []
        self.inner_results: list[Any] = []
        self.notices: list[str] = []

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(sdk("_substrate").Substrate, name):
            hint = did_you_mean(name, [*vars(self), *dir(type(self))])
            raise AttributeError(f"FakeSubstrate has no {name!r}.{hint}")

        def lacking(*args: Any, **kwargs: Any) -> NoReturn:
            self.notices.append(
                f"The installed SDK's Substrate protocol has {name}, and FakeSubstrate does not. "
                "Use `fake_node` with the SDK's own client, or give the fake that method."
            )
            raise UnsupportedError(self.notices[-1])

        return lacking

    def snapshot(self) -> Any:
        """For `revert`, any number of times."""
        return _forked({name: part for name, part in vars(self).items() if name != "notices"})

    def revert(self, snapshot: Any) -> None:
        notices = self.notices
        vars(self).clear()
        vars(self).update(_forked(snapshot), notices=notices)

    def seed(self, module: str, item: str, params: Sequence[Any] | None, value: Any) -> None:
        self._store.seed(module, item, params, value, self.block)

    def seed_default(self, module: str, item: str, value: Any) -> None:
        """For every key that has no value of its own."""
        self._store.seed_default(module, item, value)

    def seed_map(self, module: str, item: str, pairs: Any, params: Sequence[Any] = ()) -> None:
        """In place of the last ones. `params` are keys that come before each pair's own."""
        entries = list(pairs.items() if isinstance(pairs, Mapping) else pairs)
        self._store.seed_map(module, item, entries, params, self.block)

    def seed_constant(self, module: str, name: str, value: Any) -> None:
        self._constants[module, name] = self._rules.constant(module, name, value)

    def seed_runtime(self, api: str, method: str, value: Any) -> None:
        """`value` is the result, or a function that takes the list of arguments and gives it."""
        self._rules.check_method(api, method)
        is_function = callable(value)
        self._results[api, method] = (
            value if is_function else self._rules.result(api, method, value)
        )

    def seed_events(self, block: int, events: Sequence[Any]) -> None:
        self._events[int(block)] = self._rules.events(events)

    def queue_result(self, result: Any) -> None:
        self.pending_results.append(result)

    def queue_error(self, error: str, name: str | None = None) -> None:
        """The next submission fails, as `Balances.Expendability` or `BadOrigin`."""
        words = self._rules.error(f"{error}.{name}" if name else error)
        self.queue_result(failure_result(*words, self.block + len(self.pending_results) + 1))

    def advance(self, blocks: int = 1) -> None:
        if type(blocks) is not int or blocks < 0:
            raise InputError(f"advance takes a whole number of blocks, 0 or more, not {blocks!r}.")
        self._store.start_at(self.block)
        self.block += blocks
        self.finalized += blocks

    @property
    def last_call(self) -> Any:
        if not self.submissions:
            raise AssertionError("Nothing was submitted to the fake.")
        return self.submissions[-1][0]

    def unused(self) -> list[str]:
        """What the test asked for that never happened."""
        failures = [
            r
            for r in (*self.pending_results, *self.inner_results)
            if r is not None and not r.success
        ]
        return [f"the queued failure {result.message!r}" for result in failures]

    def trace(self) -> str:
        return "\n".join(f"{signer}: {call!r}" for call, signer, _ in self.submissions)

    def balance(self, rao: int, netuid: int = 0) -> Any:
        symbol = self.token_symbols.get(netuid) if netuid else None
        return sdk("balance").Balance(int(rao), netuid, symbol)

    async def connect(self) -> None:
        self.connected = True

    async def close(self) -> None:
        self.closed = True

    def _number(self, block_hash: str | None) -> int | None:
        return None if block_hash is None else self._rules.block(block_hash, self.block)

    async def block_hash(self, block: int | None = None) -> str:
        block_hash = block_hash_of(self.block if block is None else block)
        self._number(block_hash)
        return block_hash

    async def block_number(self) -> int:
        return self.block

    async def finalized_block_number(self) -> int:
        return self.finalized

    async def block_time(self) -> float:
        return int(await self.constant("Aura", "SlotDuration")) / 1000

    async def spec_version(self) -> int:
        return self.runtime_spec_version

    def _header(self, number: int) -> dict[str, Any]:
        parent = block_hash_of(max(number - 1, 0))
        return {"number": number, "hash": block_hash_of(number), "parentHash": parent}

    async def get_block(
        self, block_number: int | None = None, block_hash: str | None = None
    ) -> dict[str, Any] | None:
        number = self._number(block_hash) if block_number is None else block_number
        number = self.block if number is None else number
        if self.metadata and number > self.block:
            return None
        now = {"name": "now", "value": self._store.read("Timestamp", "Now", [], number)}
        call = {"call_module": "Timestamp", "call_function": "set", "call_args": [now]}
        return {"header": self._header(number), "extrinsics": [{"call": call}]}

    async def blocks(self, *, finalized: bool = False) -> AsyncIterator[dict[str, Any]]:
        """The head, and then a new block each time that the program waits for one."""
        number = self.finalized if finalized else self.block
        for number in range(number, number + _MAX_STREAMED_BLOCKS):  # noqa: B020
            self.advance(max(number - (self.finalized if finalized else self.block), 0))
            yield {"header": self._header(number)}
            await asyncio.sleep(0)
        # A chain's blocks never end, so a program would take an end for what it waited for.
        self.notices.append(f"The program still waited after {_MAX_STREAMED_BLOCKS:,} blocks.")
        raise ChainjigError(self.notices[-1])

    async def events(self, block_hash: str | None = None) -> list[dict[str, Any]]:
        number = self._number(block_hash)
        return list(self._events.get(self.block if number is None else number, ()))

    @_noticed
    async def query(
        self,
        module: str,
        storage_function: str,
        params: Sequence[Any] | None = None,
        block_hash: str | None = None,
    ) -> Any:
        return self._store.read(module, storage_function, params, self._number(block_hash))

    @_noticed
    async def query_map(
        self,
        module: str,
        storage_function: str,
        params: Sequence[Any] | None = None,
        block_hash: str | None = None,
    ) -> list[tuple[Any, Any]]:
        return self._store.read_map(module, storage_function, params, self._number(block_hash))

    async def map_has_entries(
        self,
        module: str,
        storage_function: str,
        params: Sequence[Any],
        block_hash: str | None = None,
    ) -> bool:
        return bool(await self.query_map(module, storage_function, params, block_hash))

    async def query_batch(
        self,
        module: str,
        storage_function: str,
        param_sets: Sequence[Sequence[Any]],
        block_hash: str | None = None,
    ) -> list[Any]:
        return [await self.query(module, storage_function, p, block_hash) for p in param_sets]

    @_noticed
    async def runtime_call(
        self, api: str, method: str, params: Any, block_hash: str | None = None
    ) -> Any:
        self._number(block_hash)
        arguments = self._rules.arguments(api, method, params)
        if (api, method) not in self._results:
            return self._rules.result(api, method)
        seeded = self._results[api, method]
        return self._rules.result(api, method, seeded(arguments) if callable(seeded) else seeded)

    @_noticed
    async def constant(self, module: str, name: str) -> Any:
        seeded = [self._constants[module, name]] if (module, name) in self._constants else []
        return self._rules.constant(module, name, *seeded)

    @_noticed
    async def decode_scale(self, type_string: str, data: Any) -> Any:
        return self._rules.decode(type_string, from_hex(data) if isinstance(data, str) else data)

    @_noticed
    async def compose(self, call: Any) -> ComposedCall:
        return self._rules.compose(call)

    async def estimate_fee(self, call: Any, keypair: Any) -> Any:
        self._rules.check_composed(call)
        return self.fee

    async def estimate_weight(self, call: Any, keypair: Any) -> dict[str, int]:
        self._rules.check_composed(call)
        return dict(self.weight)

    async def account_next_index(self, address: str) -> int:
        return self._nonce(address)

    def _nonce(self, address: str) -> int:
        seeded = self._store.read("System", "Account", [address], None) if self.metadata else {}
        nonce = int(seeded.get("nonce", 0))
        while nonce in self._nonces.get(address, ()):
            nonce += 1
        return nonce

    async def mev_next_key(self) -> bytes | None:
        return self.mev_key

    async def sign_extrinsic(
        self, call: Any, keypair: Any, *, nonce: int, period: int
    ) -> tuple[bytes, str]:
        """The bytes are a stand-in, which only this fake takes."""
        self._rules.check_composed(call)
        options = {"nonce": nonce, "period": period}
        self.signed.append(Submission(call, keypair.ss58_address, options))
        data = repr(self.signed[-1]).encode()
        return data, to_hex(blake2_256(data))

    async def find_extrinsic(self, extrinsic_hash: str, block_hash: str) -> Any:
        return self.inner_results.pop(0) if self.inner_results else success_result(self.block)

    async def _record(self, call: Any, signer: str, options: dict[str, Any], waits: bool) -> Any:
        nonce = self._nonce(signer) if options.get("nonce") is None else options["nonce"]
        if self.metadata and (nonce < self._nonce(signer) or nonce in self._nonces.get(signer, ())):
            return _refused("Stale")
        if self.metadata and waits:
            await self._wait_for_earlier(signer, nonce)
        # A shielded call is signed ahead, and takes the nonce after its carrier's.
        ahead = {one.options["nonce"] for one in self.signed[-1:] if one.signer == signer}
        self._nonces[signer] = self._nonces.get(signer, frozenset()) | {nonce} | ahead & {nonce + 1}
        self.submissions.append(Submission(call, signer, options))
        self.advance()
        result = self.pending_results.pop(0) if self.pending_results else success_result(self.block)
        # Who does not wait hears only of a refusal, and never that the call failed.
        is_refused = not result.success and result.block_hash is None
        return result if waits or is_refused else unawaited_result()

    async def _wait_for_earlier(self, signer: str, nonce: int) -> None:
        for _ in range(_TURNS_TO_FILL_A_GAP):
            if nonce <= self._nonce(signer):
                return
            await asyncio.sleep(0)
        raise ChainjigError(
            f"The nonce is {nonce}, but the next of {signer} is {self._nonce(signer)}. "
            "On a chain this submission would wait for ever."
        )

    @_noticed
    async def submit(
        self,
        call: Any,
        keypair: Any,
        *,
        nonce: int | None = None,
        period: int | None = None,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> Any:
        self._rules.check_composed(call)
        options, waits = (
            {"nonce": nonce, "period": period},
            wait_for_inclusion or wait_for_finalization,
        )
        return await self._record(call, keypair.ss58_address, options, waits)

    @_noticed
    async def submit_signed(
        self,
        extrinsic: Any,
        keypair: Any,
        *,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> Any:
        waits = wait_for_inclusion or wait_for_finalization
        options = {"signed": True} | self._rules.signed_terms(extrinsic)
        return await self._record(extrinsic, keypair.ss58_address, options, waits)

    @_noticed
    async def prepare(
        self,
        call: Any,
        *,
        address: str,
        crypto_type: int = 1,
        nonce: int | None = None,
        period: int | None = None,
        tip: int = 0,
        metadata_hash: bytes | None = None,
    ) -> Any:
        """It is immortal, whatever the period."""
        self._rules.check_composed(call)
        data = call if isinstance(call, bytes) else call.data
        nonce = self._nonce(address) if nonce is None else nonce
        payload = self._rules.signing_payload(data, nonce, tip)
        self._prepared[payload] = call
        return sdk("_transport.contract").UnsignedExtrinsic(
            call_data=data,
            address=address,
            public_key=account_id(address),
            crypto_type=crypto_type,
            era="00",
            nonce=nonce,
            tip=tip,
            tip_asset_id=None,
            genesis_hash=block_hash_of(0),
            era_block_hash=block_hash_of(0),
            spec_version=self.runtime_spec_version,
            transaction_version=1,
            metadata_hash=metadata_hash,
            payload=payload,
            payload_json={"address": address, "method": to_hex(data)},
            included_in_extrinsic=b"",
            included_in_signed_data=b"",
        )

    async def submit_signature(
        self,
        unsigned: Any,
        signature: bytes | str,
        *,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> Any:
        signed = from_hex(signature) if isinstance(signature, str) else signature
        kind, signed = (
            (signed[0], signed[1:]) if len(signed) == 65 else (unsigned.crypto_type, signed)
        )
        is_ours = unsigned.payload in self._prepared and kind < 2 and len(signed) == 64
        if not (
            is_ours and is_signed_by(unsigned.public_key, SCHEMES[kind], signed, unsigned.payload)
        ):
            return _refused("BadProof")
        call, options = self._prepared[unsigned.payload], {"nonce": unsigned.nonce, "signed": True}
        waits = wait_for_inclusion or wait_for_finalization
        return await self._record(call, unsigned.address, options, waits)

    def multisig_account(self, signatories: list[str], threshold: int) -> Any:
        return sdk("_transport.codec").multisig_account(signatories, threshold)

    @_noticed
    async def submit_multisig(
        self,
        call: Any,
        keypair: Any,
        multisig_account: Any,
        *,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> Any:
        self._rules.check_composed(call)
        options = {"multisig": multisig_account.ss58_address}
        waits = wait_for_inclusion or wait_for_finalization
        return await self._record(call, keypair.ss58_address, options, waits)


def _refused(reason: str) -> Any:
    return failure_result(reason, refusal(reason).reason, block=None)
