"""The bittensor SDK's `Substrate` protocol over dicts, for `Client(substrate=...)`."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Protocol, TypeVar

from chainjig.bittensor.loose import Params
from chainjig.bittensor.sdk import (
    Composable,
    ComposedCall,
    block_hash_of,
    failure_result,
    sdk,
    success_result,
    unawaited_result,
)
from chainjig.bittensor.seeded import LOCK, SeededChain, Submission
from chainjig.core.errors import ChainjigError, UnsupportedError, did_you_mean, shown
from chainjig.core.run import notice
from chainjig.substrate.runtime.validity import refusal
from chainjig.substrate.scale.encoder import account_id
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.keys import SCHEMES, is_signed_by
from chainjig.substrate.scale.wire import from_hex, to_hex

if TYPE_CHECKING:
    from bittensor._transport.contract import MultisigAccount, SignedExtrinsic, UnsignedExtrinsic
    from bittensor.balance import Balance
    from bittensor.result import ExtrinsicResult

P = ParamSpec("P")
T = TypeVar("T")

#: The most blocks in a stream, so that a program which waits in vain fails and does not hang.
_MAX_STREAMED_BLOCKS = 10_000
#: Turns of the event loop in which other tasks may submit the nonces before one that waits.
_TURNS_TO_FILL_A_GAP = 1000


def _noticed(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Make a method's errors notices too, as the program may swallow them."""

    @functools.wraps(method)
    async def noting(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except ChainjigError as error:
            notice(f"FakeSubstrate refused a {method.__name__}: {error}")
            raise

    return noting


class _Account(Protocol):
    """A key pair or a multisig account, of which the fake needs only the address."""

    @property
    def ss58_address(self) -> str: ...


class FakeSubstrate(SeededChain):
    """A stand-in for the SDK's connection. It records submissions, and never applies them."""

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_") or not hasattr(sdk("_substrate").Substrate, name):
            hint = did_you_mean(name, [*vars(self), *dir(type(self))])
            raise AttributeError(f"FakeSubstrate has no {name!r}.{hint}")

        def lacking(*args: object, **kwargs: object) -> NoReturn:
            problem = (
                f"The installed SDK's Substrate protocol has {name}, and FakeSubstrate does not. "
                "Use `fake_node` with the SDK's own client, or give the fake that method."
            )
            notice(problem)
            raise UnsupportedError(problem)

        return lacking

    def balance(self, rao: int, netuid: int = 0) -> "Balance":
        """Make the SDK's `Balance` of TAO, or of a subnet's alpha with its seeded symbol."""
        symbol = self.token_symbols.get(netuid) if netuid else None
        return sdk("balance").Balance(int(rao), netuid, symbol)

    async def connect(self) -> None:
        """Set `connected`. Nothing is opened."""
        self.connected = True

    async def close(self) -> None:
        """Set `closed`. The fake goes on working."""
        self.closed = True

    def _number(self, block_hash: str | None) -> int | None:
        return None if block_hash is None else self._rules.block(block_hash, self.block)

    async def block_hash(self, block: int | None = None) -> str:
        """Give the hash of a block or the head, which is its number in hex."""
        block_hash = block_hash_of(self.block if block is None else block)
        self._number(block_hash)
        return block_hash

    async def block_number(self) -> int:
        """Give the head's number, which is `block`."""
        return self.block

    async def finalized_block_number(self) -> int:
        """Give the last final block's number, which is `finalized`."""
        return self.finalized

    async def block_time(self) -> float:
        """Give the seconds between blocks, from the constant `Aura.SlotDuration`."""
        return int(await self.constant("Aura", "SlotDuration")) / 1000

    async def spec_version(self) -> int:
        """Give the runtime's version, which is `runtime_spec_version`."""
        return self.runtime_spec_version

    def _header(self, number: int) -> dict[str, object]:
        parent = block_hash_of(max(number - 1, 0))
        return {"number": number, "hash": block_hash_of(number), "parentHash": parent}

    async def get_block(
        self, block_number: int | None = None, block_hash: str | None = None
    ) -> dict[str, Any] | None:
        """Give a block with only its timestamp in it. With metadata, a future one is None."""
        number = self._number(block_hash) if block_number is None else block_number
        number = self.block if number is None else number
        if self.metadata and number > self.block:
            return None
        now = {"name": "now", "value": self._table("Timestamp", "Now").read([], number)}
        call = {"call_module": "Timestamp", "call_function": "set", "call_args": [now]}
        return {"header": self._header(number), "extrinsics": [{"call": call}]}

    async def blocks(self, *, finalized: bool = False) -> AsyncIterator[dict[str, Any]]:
        """Give the head, and then a new block each time that the program waits for one."""
        first = self.finalized if finalized else self.block
        for number in range(first, first + _MAX_STREAMED_BLOCKS):
            with LOCK:
                self.advance(max(number - (self.finalized if finalized else self.block), 0))
            yield {"header": self._header(number)}
            await asyncio.sleep(0)
        # A chain's blocks never end, so a program would take an end for what it waited for.
        problem = f"The program still waited after {_MAX_STREAMED_BLOCKS:,} blocks."
        notice(problem)
        raise ChainjigError(problem)

    async def events(self, block_hash: str | None = None) -> list[Any]:
        """Give the events that were seeded for a block, or for the head."""
        number = self._number(block_hash)
        return list(self._events.get(self.block if number is None else number, ()))

    @_noticed
    async def query(
        self,
        module: str,
        storage_function: str,
        params: Params = None,
        block_hash: str | None = None,
    ) -> Any:
        """Give a storage entry as it was seeded at a block, or else its default."""
        with LOCK:
            return self._table(module, storage_function).read(params, self._number(block_hash))

    @_noticed
    async def query_map(
        self,
        module: str,
        storage_function: str,
        params: Params = None,
        block_hash: str | None = None,
    ) -> list[tuple[Any, Any]]:
        """Give the seeded entries whose keys start with `params`, as the other keys and a value."""
        with LOCK:
            return self._table(module, storage_function).read_map(params, self._number(block_hash))

    async def map_has_entries(
        self,
        module: str,
        storage_function: str,
        params: Sequence[object],
        block_hash: str | None = None,
    ) -> bool:
        """Tell whether any seeded entry's keys start with `params`."""
        return bool(await self.query_map(module, storage_function, params, block_hash))

    async def query_batch(
        self,
        module: str,
        storage_function: str,
        param_sets: Sequence[Sequence[object]],
        block_hash: str | None = None,
    ) -> list[Any]:
        """Give a storage item's entry for each list of keys."""
        return [await self.query(module, storage_function, p, block_hash) for p in param_sets]

    @_noticed
    async def runtime_call(
        self, api: str, method: str, params: object, block_hash: str | None = None
    ) -> Any:
        """Give a runtime API's seeded result. With metadata, an unseeded one raises."""
        self._number(block_hash)
        arguments = self._rules.arguments(api, method, params)
        if (api, method) not in self._results:
            return self._rules.result(api, method)
        seeded = self._results[api, method]
        return self._rules.result(api, method, seeded(arguments) if callable(seeded) else seeded)

    @_noticed
    async def constant(self, module: str, name: str) -> Any:
        """Give a constant's seeded value, or else the metadata's or the fake's default."""
        seeded = [self._constants[module, name]] if (module, name) in self._constants else []
        return self._rules.constant(module, name, *seeded)

    @_noticed
    async def decode_scale(self, type_string: str, data: bytes | str) -> Any:
        """Decode bytes or hex as a named type. It needs metadata."""
        return self._rules.decode(type_string, from_hex(data) if isinstance(data, str) else data)

    @_noticed
    async def compose(self, call: Composable) -> ComposedCall:
        """Turn a module, a function and its parameters into a call that can be submitted."""
        return self._rules.compose(call)

    async def estimate_fee(self, call: object, keypair: object) -> "Balance":
        """Give `fee`, whatever the call."""
        self._rules.check_composed(call)
        return self.fee

    async def estimate_weight(self, call: object, keypair: object) -> dict[str, int]:
        """Give `weight`, whatever the call."""
        self._rules.check_composed(call)
        return dict(self.weight)

    async def account_next_index(self, address: str) -> int:
        """Give an address's first nonce that no submission has used."""
        return self._nonce(address)

    def _nonce(self, address: str) -> int:
        seeded = self._table("System", "Account").read([address], None) if self.metadata else None
        nonce = int(seeded.get("nonce", 0)) if isinstance(seeded, dict) else 0
        while nonce in self._nonces.get(address, ()):
            nonce += 1
        return nonce

    async def mev_next_key(self) -> bytes | None:
        """Give `mev_key`, the key to which shielded calls are encrypted."""
        return self.mev_key

    async def sign_extrinsic(
        self, call: object, keypair: _Account, *, nonce: int, period: int
    ) -> tuple[bytes, str]:
        """Record a call in `signed`, and give stand-ins for its bytes and its hash."""
        self._rules.check_composed(call)
        signed = Submission(call, keypair.ss58_address, {"nonce": nonce, "period": period})
        self.signed.append(signed)
        data = repr(signed).encode()
        return data, to_hex(blake2_256(data))

    async def find_extrinsic(self, extrinsic_hash: str, block_hash: str) -> "ExtrinsicResult":
        """Give the next of `inner_results`, or else a success. The hashes are ignored."""
        with LOCK:
            return self.inner_results.pop(0) if self.inner_results else success_result(self.block)

    async def _record(self, sent: Submission, *, waits: bool) -> "ExtrinsicResult":
        """Record a submission in a new block, and give its queued result or else a success."""
        signer, nonce = sent.signer, sent.options.get("nonce")
        if self.metadata and waits and nonce is not None and not self._is_stale(signer, nonce):
            await self._wait_for_earlier(signer, nonce)
        with LOCK:
            if nonce is None:
                nonce = self._nonce(signer)
            elif self.metadata and self._is_stale(signer, nonce):
                return _refused("Stale")
            # A shielded call is signed ahead, and takes the nonce after its carrier's.
            ahead = {last.options["nonce"] for last in self.signed[-1:] if last.signer == signer}
            used = {nonce, nonce + 1} if nonce + 1 in ahead else {nonce}
            self._nonces[signer] = self._nonces.get(signer, frozenset()) | used
            self.submissions.append(sent)
            self.advance()
            queued = self.pending_results
            result = queued.pop(0) if queued else success_result(self.block)
        # A program that does not wait hears only of a refusal, and never that the call failed.
        is_refused = not result.success and result.block_hash is None
        return result if waits or is_refused else unawaited_result()

    def _is_stale(self, signer: str, nonce: int) -> bool:
        return nonce < self._nonce(signer) or nonce in self._nonces.get(signer, ())

    async def _wait_for_earlier(self, signer: str, nonce: int) -> None:
        for _ in range(_TURNS_TO_FILL_A_GAP):
            if nonce <= self._nonce(signer):
                return
            await asyncio.sleep(0)
        raise ChainjigError(
            f"The nonce is {shown(nonce)}, but the next of {signer} is {self._nonce(signer)}. "
            "On a chain this submission would wait for ever."
        )

    @_noticed
    async def submit(
        self,
        call: object,
        keypair: _Account,
        *,
        nonce: int | None = None,
        period: int | None = None,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> "ExtrinsicResult":
        """Record a call in `submissions`, and give the next queued result or else a success."""
        self._rules.check_composed(call)
        sent = Submission(call, keypair.ss58_address, {"nonce": nonce, "period": period})
        return await self._record(sent, waits=wait_for_inclusion or wait_for_finalization)

    @_noticed
    async def submit_signed(
        self,
        extrinsic: "SignedExtrinsic",
        keypair: _Account,
        *,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> "ExtrinsicResult":
        """Record an extrinsic that is signed already, as `submit` does a call."""
        sent = Submission(extrinsic, keypair.ss58_address, {"signed": True})
        if (nonce := self._rules.signed_nonce(extrinsic)) is not None:
            sent.options["nonce"] = nonce
        return await self._record(sent, waits=wait_for_inclusion or wait_for_finalization)

    @_noticed
    async def prepare(
        self,
        call: ComposedCall | bytes,
        *,
        address: str,
        crypto_type: int = 1,
        nonce: int | None = None,
        period: int | None = None,
        tip: int = 0,
        metadata_hash: bytes | None = None,
    ) -> "UnsignedExtrinsic":
        """Make a payload to sign elsewhere. It is immortal, whatever the period."""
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
        unsigned: "UnsignedExtrinsic",
        signature: bytes | str,
        *,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> "ExtrinsicResult":
        """Record a call from `prepare` if its signature is good, or else refuse it."""
        signed = from_hex(signature) if isinstance(signature, str) else signature
        kind = unsigned.crypto_type
        if len(signed) == 65:
            kind, signed = signed[0], signed[1:]
        is_ours = unsigned.payload in self._prepared and kind < 2 and len(signed) == 64
        if not (
            is_ours and is_signed_by(unsigned.public_key, SCHEMES[kind], signed, unsigned.payload)
        ):
            return _refused("BadProof")
        options = {"nonce": unsigned.nonce, "signed": True}
        sent = Submission(self._prepared[unsigned.payload], unsigned.address, options)
        return await self._record(sent, waits=wait_for_inclusion or wait_for_finalization)

    def multisig_account(self, signatories: list[str], threshold: int) -> "MultisigAccount":
        """Give the SDK's multisig account for these addresses and this threshold."""
        return sdk("_transport.codec").multisig_account(signatories, threshold)

    @_noticed
    async def submit_multisig(
        self,
        call: object,
        keypair: _Account,
        multisig_account: _Account,
        *,
        wait_for_inclusion: bool = True,
        wait_for_finalization: bool = True,
    ) -> "ExtrinsicResult":
        """Record a call as `submit` does, with the multisig's address in its options."""
        self._rules.check_composed(call)
        sent = Submission(call, keypair.ss58_address, {"multisig": multisig_account.ss58_address})
        return await self._record(sent, waits=wait_for_inclusion or wait_for_finalization)


def _refused(reason: str) -> "ExtrinsicResult":
    return failure_result(reason, refusal(reason).reason, block=None)
