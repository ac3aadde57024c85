"""The RPC methods, with the names and parameters of sc-rpc-api."""

# ruff: noqa: N802, N815

import functools
import itertools
import time
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from chainjig.core.errors import InputError, UnsupportedError, shown
from chainjig.server.jsonrpc import RpcError
from chainjig.server.loopback import Connection
from chainjig.substrate.nodes.backend import Backend
from chainjig.substrate.nodes.events import weight_type
from chainjig.substrate.nodes.pool import unwatched
from chainjig.substrate.nodes.rpc.dev_storage import storage_changes
from chainjig.substrate.nodes.rpc.submission import submit
from chainjig.substrate.nodes.rpc.subscriptions import STATUS, STORAGE, VERSIONS, Subscriptions
from chainjig.substrate.scale.hashing import blake2_256
from chainjig.substrate.scale.keys import ss58_decode
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.scale.wire import Reader, expected, from_hex, to_hex
from chainjig.substrate.state.blocks import Block, UnknownBlockError
from chainjig.substrate.state.state import CHILD_ROOTS, Child, State

ALIASES = {
    "account_nextIndex": "system_accountNextIndex",
    "chain_getFinalisedHead": "chain_getFinalizedHead",
    "chain_getHead": "chain_getBlockHash",
    "chain_getRuntimeVersion": "state_getRuntimeVersion",
    "chain_subscribeFinalisedHeads": "chain_subscribeFinalizedHeads",
    "chain_subscribeNewHead": "chain_subscribeNewHeads",
    "chain_subscribeRuntimeVersion": "state_subscribeRuntimeVersion",
    "chain_unsubscribeFinalisedHeads": "chain_unsubscribeFinalizedHeads",
    "chain_unsubscribeNewHead": "chain_unsubscribeNewHeads",
    "chain_unsubscribeRuntimeVersion": "state_unsubscribeRuntimeVersion",
    "state_callAt": "state_call",
    "state_getKeysPagedAt": "state_getKeysPaged",
    "state_getStorageAt": "state_getStorage",
    "state_getStorageHashAt": "state_getStorageHash",
    "state_getStorageSizeAt": "state_getStorageSize",
    "system_dryRunAt": "system_dryRun",
}
_MAX_PAGE = 1000
_MAX_NEW_BLOCKS = 100_000
_KEPT_PINS = 64


def _number(value: object) -> int:
    if isinstance(value, str) and value.startswith("0x"):
        value = int.from_bytes(from_hex(value[2:].zfill(16)))
    if type(value) is not int or value < 0:
        raise expected("a whole number", value)
    return value


def _list(value: object) -> list[object]:
    if not isinstance(value, list):
        raise expected("an array", value)
    return value


def _hash(value: object) -> str | None:
    if value is not None and len(from_hex(value)) != 32:
        raise expected("a block's hash of 32 bytes", value)
    return None if value is None else to_hex(from_hex(value))


def _maybe_hex(data: bytes | None) -> str | None:
    return None if data is None else to_hex(data)


def _child(storage_key: object) -> bytes:
    if not (key := from_hex(storage_key)).startswith(CHILD_ROOTS):
        raise InputError(f"a child trie's key starts with {CHILD_ROOTS.decode()}")
    return key.removeprefix(CHILD_ROOTS)


@dataclass
class Methods:
    """The methods as one caller has them. Each but `dev_newBlock` runs with the node locked."""

    _backend: Backend[Any]
    _subscriptions: Subscriptions
    #: The states that forks read from.
    _pins: dict[str | None, State]
    #: The caller's WebSocket, or None over HTTP.
    _caller: Connection | None

    def _known_block(self, block_hash: object) -> Block:
        wanted = _hash(block_hash)
        block = self._backend.history.find(wanted)
        if block is None:
            raise UnknownBlockError(f"Header was not found in the database: {wanted}")
        return block

    def _state(self, block_hash: object) -> State:
        if (wanted := _hash(block_hash)) in self._pins:
            return self._pins[wanted]
        return self._backend.served_state(self._known_block(wanted).number)

    def system_chain(self) -> str:
        """Give the chain's name."""
        return self._backend.name

    def system_name(self) -> str:
        """Give the node's own name, by which a fork knows one of ours."""
        return "chainjig"

    def system_version(self) -> str:
        """Give chainjig's version."""
        return version("chainjig")

    def system_chainType(self) -> str:
        """Say that this is a development chain."""
        return "Development"

    def system_properties(self) -> dict[str, object]:
        """Give the SS58 format, and the properties of the chain spec or the forked node."""
        return self._backend.properties

    def system_health(self) -> dict[str, object]:
        """Say that the node has no peers and needs none."""
        return {"peers": 0, "isSyncing": False, "shouldHavePeers": False}

    def system_syncState(self) -> dict[str, int]:
        """Say that the node has synced up to its head."""
        head = self._backend.head.number
        return {"startingBlock": 0, "currentBlock": head, "highestBlock": head}

    def system_accountNextIndex(self, account: object) -> int:
        """Give an account's next nonce, counting what is ready in the pool."""
        # A node knows no development names, and takes 32 bytes only as SS58.
        is_hex = self._backend.metadata.key_scheme != "sr25519"
        return self._backend.nonce(from_hex(account) if is_hex else ss58_decode(str(account)))

    def system_dryRun(self, extrinsic: object, at: object = None) -> str:
        """Apply an extrinsic to a block's state, give the encoded result, and keep nothing."""
        name = "BlockBuilder_apply_extrinsic"
        return to_hex(self._backend.call_runtime(self._state(at), name, from_hex(extrinsic)))

    def chain_getBlockHash(self, hash: object = None) -> object:
        """Give the hash for a block's number, for each of a list, or of the head."""
        if isinstance(hash, list):
            return [self.chain_getBlockHash(_number(number)) for number in hash]
        return self._backend.hash_of(None if hash is None else _number(hash))

    def chain_getFinalizedHead(self) -> str:
        """Give the hash of the last final block."""
        return self._final_block().hash

    def _final_block(self) -> Block:
        return self._backend.block(self._backend.finalized)

    def _block(self, hash: object) -> Block | None:
        wanted, remote = _hash(hash), self._backend.remote
        found = self._backend.history.find(wanted)
        return found or (remote.earlier_block(wanted) if remote and wanted else None)

    def chain_getHeader(self, hash: object = None) -> dict[str, object] | None:
        """Give a block's header, or None if there is no such block."""
        return block.header_json() if (block := self._block(hash)) else None

    def chain_getBlock(self, hash: object = None) -> dict[str, object] | None:
        """Give a block's header and extrinsics, or None if there is no such block."""
        return block.as_json() if (block := self._block(hash)) else None

    def _runtime_state(self, block_hash: object) -> State:
        """Give the state to read a block's runtime from.

        Clients decode a block with its parent's runtime. A fork's first block has no parent here,
        so its own state stands in.
        """
        first = self._backend.history.first
        if first.number and block_hash == to_hex(first.header[:32]):
            return self._backend.history.first_state
        return self._state(block_hash)

    def state_getRuntimeVersion(self, hash: object = None) -> dict[str, object]:
        """Give the runtime's name and version numbers at a block."""
        return self._backend.metadata_of(self._runtime_state(hash)).runtime_version.as_json()

    def state_getMetadata(self, hash: object = None) -> str:
        """Give a block's metadata in the version that every runtime has, in hex."""
        metadata = self._backend.call_runtime(self._runtime_state(hash), "Metadata_metadata", b"")
        return to_hex(Reader(metadata).sized())

    def state_call(self, name: object, bytes: object, hash: object = None) -> str:
        """Call a runtime API with encoded arguments, and keep nothing that it writes."""
        if not isinstance(name, str):
            raise InputError("expected a runtime API's name")
        state = self._runtime_state(hash) if name.startswith("Metadata_") else self._state(hash)
        return to_hex(self._backend.call_runtime(state, name, from_hex(bytes)))

    def state_getStorage(self, key: object, hash: object = None) -> str | None:
        """Give a raw key's value in hex, or None."""
        self._subscriptions.note_read(self._caller, hash)
        return _maybe_hex(self._state(hash).get(from_hex(key)))

    def state_getStorageHash(self, key: object, hash: object = None) -> str | None:
        """Give the BLAKE2 hash of a raw key's value, or None."""
        value = self._state(hash).get(from_hex(key))
        return None if value is None else to_hex(blake2_256(value))

    def state_getStorageSize(self, key: object, hash: object = None) -> int | None:
        """Give the size of a key's value, or else of all the values under that prefix."""
        state, wanted = self._state(hash), from_hex(key)
        if (value := state.get(wanted)) is not None:
            return len(value)
        return sum(len(state.get(found) or b"") for found in state.keys(wanted)) or None

    def state_getKeys(self, prefix: object, hash: object = None) -> list[str]:
        """Give all the keys with a prefix, in order."""
        return list(map(to_hex, self._state(hash).keys(from_hex(prefix))))

    def state_getKeysPaged(
        self, prefix: object, count: object, start_key: object = None, hash: object = None
    ) -> list[str]:
        """Give up to `count` keys with a prefix that come after `start_key`."""
        return self._page(None, prefix, count, start_key, hash)

    def _page(
        self, child: Child, prefix: object, count: object, start: object, hash: object
    ) -> list[str]:
        if _number(count) > _MAX_PAGE:
            raise RpcError(4002, f"count exceeds maximum value. value: {count}, max: {_MAX_PAGE}")
        after = None if start is None else from_hex(start)
        keys = self._state(hash).keys(from_hex(prefix or ""), after, child)
        return list(map(to_hex, itertools.islice(keys, _number(count))))

    def state_queryStorageAt(self, keys: object, at: object = None) -> list[dict[str, object]]:
        """Give the values of several keys at one block."""
        return [{"block": at or self._backend.head.hash, "changes": self._values(keys, at)}]

    def state_queryStorage(
        self, keys: object, block: object, hash: object = None
    ) -> list[dict[str, object]]:
        """Give the keys' values at `block`, and each change from there to `hash`."""
        first, last = self._known_block(block), self._known_block(hash)
        if first.number > last.number:
            span = f"['{first.number} ({first.hash})' ... '{last.number} ({last.hash})']"
            raise RpcError(4001, f"Cannot resolve a block range {span}. from number > to number")
        told: dict[object, str | None] = {}
        blocks = map(self._backend.block, range(first.number, last.number + 1))
        return [news for each in blocks for news in self._changes(keys, each.hash, told)]

    def _changes(
        self, keys: object, at: str, told: dict[object, str | None]
    ) -> list[dict[str, object]]:
        """Give the values at a block that differ from those in `told`, and put them there."""
        values = self._values(keys, at)
        news = [(key, value) for key, value in values if key not in told or told[key] != value]
        told.update(news)
        return [{"block": at, "changes": news}] if news else []

    def state_getReadProof(self, keys: object, hash: object = None) -> dict[str, object]:
        """Give the trie's nodes that prove the keys' values against a block's header."""
        block, state = self._known_block(hash), self._state(hash)
        if self._backend.remote:
            raise UnsupportedError("A fork has no storage proofs, as it lacks the whole state.")
        if to_hex(state.root()) != block.state_root:
            raise UnsupportedError(
                f"Block {block.number} was seeded after it was built, so no proof would fit its "
                "header. Call `advance()` first."
            )
        nodes = {node for key in _list(keys) for node in state.proof(from_hex(key))}
        return {"at": block.hash, "proof": list(map(to_hex, sorted(nodes)))}

    def _values(self, keys: object, at: object) -> list[tuple[object, str | None]]:
        state = self._state(at)
        return [(key, _maybe_hex(state.get(from_hex(key)))) for key in _list(keys)]

    def childstate_getStorage(
        self, storage_key: object, key: object, hash: object = None
    ) -> str | None:
        """Give a key's value in the child trie `storage_key`, or None."""
        return _maybe_hex(self._state(hash).get(from_hex(key), _child(storage_key)))

    def childstate_getKeysPaged(
        self,
        storage_key: object,
        prefix: object,
        count: object,
        start_key: object = None,
        hash: object = None,
    ) -> list[str]:
        """Give a page of the keys in the child trie `storage_key`."""
        return self._page(_child(storage_key), prefix, count, start_key, hash)

    def _ask_fee(self, method: str, encoded_xt: object, at: object) -> Reader:
        extrinsic, name = from_hex(encoded_xt), f"TransactionPaymentApi_{method}"
        arguments = extrinsic + len(extrinsic).to_bytes(4, "little")
        return Reader(self._backend.call_runtime(self._state(at), name, arguments))

    def payment_queryFeeDetails(self, encoded_xt: object, at: object = None) -> dict[str, object]:
        """Give the three parts of an extrinsic's fee, or None if it pays none."""
        reader = self._ask_fee("query_fee_details", encoded_xt, at)
        if not reader.flag():
            return {"inclusionFee": None}
        # Three parts of the fee are followed by the tip, which a node leaves out.
        size, parts = reader.left // 4, ("baseFee", "lenFee", "adjustedWeightFee")
        return {"inclusionFee": {part: hex(reader.unsigned(size)) for part in parts}}

    def payment_queryInfo(self, encoded_xt: object, at: object = None) -> dict[str, object]:
        """Give an extrinsic's weight, its class and its fee without the tip."""
        reader = self._ask_fee("query_info", encoded_xt, at)
        metadata = self._backend.metadata_of(self._state(at))
        weight = metadata.codec.read(weight_type(metadata), reader)
        kind = ("normal", "operational", "mandatory")[reader.byte()]
        return {"weight": weight, "class": kind, "partialFee": str(reader.unsigned(reader.left))}

    def author_pendingExtrinsics(self) -> list[str]:
        """Give the extrinsics that are ready for a block, in their order."""
        return [to_hex(entry.data) for entry in self._backend.pool.ready()]

    def author_submitExtrinsic(self, extrinsic: object) -> str:
        """Put an extrinsic in the pool, and give its hash."""
        return submit(self._backend, from_hex(extrinsic), unwatched)

    def author_submitAndWatchExtrinsic(self, bytes: object) -> str:
        """Put an extrinsic in the pool, and subscribe to its status."""
        extrinsic, caller = from_hex(bytes), self._websocket()
        name = self._subscriptions.add(caller, STATUS)
        try:
            submit(
                self._backend, extrinsic, functools.partial(self._subscriptions.tell_status, name)
            )
        except BaseException:
            self._subscriptions.remove(caller, name)
            raise
        return name

    def _websocket(self) -> Connection:
        if self._caller is None:
            raise RpcError(-32603, "Internal error", "subscriptions need a WebSocket")
        return self._caller

    def _subscribe_heads(self, topic: str, *, final: bool = False) -> str:
        told = None

        def poll() -> list[object]:
            nonlocal told
            before, told = told, self._final_block() if final else self._backend.head
            return [] if told is before else [told.header_json()]

        return self._subscriptions.add(self._websocket(), topic, poll)

    chain_subscribeNewHeads = functools.partialmethod(_subscribe_heads, "chain_newHead")
    chain_subscribeAllHeads = functools.partialmethod(_subscribe_heads, "chain_allHead")
    chain_subscribeFinalizedHeads = functools.partialmethod(
        _subscribe_heads, "chain_finalizedHead", final=True
    )

    def state_subscribeRuntimeVersion(self) -> str:
        """Subscribe to the runtime's version: now, and after each change."""
        told = None

        def poll() -> list[object]:
            nonlocal told
            before, told = told, self._backend.metadata.runtime_version
            return [] if told == before else [told.as_json()]

        return self._subscriptions.add(self._websocket(), VERSIONS, poll)

    def state_subscribeStorage(self, keys: object) -> str:
        """Subscribe to the keys' values: now, and after each change."""
        told: dict[object, str | None] = {}

        def poll() -> list[object]:
            return [*self._changes(keys, self._backend.head.hash, told)]

        return self._subscriptions.add(self._websocket(), STORAGE, poll)

    def _unsubscribe(self, subscription: object) -> bool:
        return self._subscriptions.remove(self._caller, subscription)

    author_unwatchExtrinsic = chain_unsubscribeFinalizedHeads = _unsubscribe
    chain_unsubscribeNewHeads = chain_unsubscribeAllHeads = _unsubscribe
    state_unsubscribeRuntimeVersion = state_unsubscribeStorage = _unsubscribe

    def dev_newBlock(self, options: object = None) -> str:
        """Build `count` blocks or up to the number `to`, as Chopsticks does. Give the last hash."""
        options = {} if options is None else options
        if not isinstance(options, dict) or options.keys() - {"count", "to"}:
            raise InputError('expected nothing, {"count": blocks} or {"to": number}')
        ahead = _number(options.get("to", 0)) - self._backend.advance(0).number
        count = ahead if ahead > 0 else _number(options.get("count", 1))
        if count > _MAX_NEW_BLOCKS:
            raise InputError(f"{shown(count)} blocks are over the limit of {_MAX_NEW_BLOCKS:,}")
        for built in range(count):
            if built:
                # Python's locks are not fair: without a pause, no other thread would get its turn.
                time.sleep(0)
            self._backend.advance(1)
        return self._backend.advance(0).hash

    def dev_setStorage(self, values: object, hash: object = None) -> str:
        """Change the head's state, as Chopsticks does, and give the head's hash."""
        if _hash(hash) not in (None, self._backend.head.hash):
            raise InputError("only the head's state can be changed")
        self._backend.seed(storage_changes(self._backend.metadata, self._state(None), values))
        return self._backend.head.hash

    def dev_pinState(self, hash: object = None) -> str:
        """Give a fork a stand-in for a block's hash, under which its state stays as it is now.

        The hash itself will not do, as seeding changes a block's state but not its hash.
        """
        state, block = self._state(hash), self._backend.block(_hash(hash))
        pin = to_hex(blake2_256(from_hex(block.hash) + state.root()))
        self._pins[pin] = state
        if len(self._pins) > _KEPT_PINS:
            del self._pins[next(iter(self._pins))]
        return pin

    def rpc_methods(self) -> dict[str, list[str]]:
        """List the methods that the node has, with their aliases."""
        return {"methods": sorted([*NAMES, *ALIASES])}


NAMES = frozenset(name for name in vars(Methods) if not name.startswith("_"))


def main_name(method: str) -> str:
    """Give the name that an alias stands for. It raises InputError for what is no method."""
    if (name := ALIASES.get(method, method)) not in NAMES:
        raise InputError(unknown("The node has no RPC method", method, [*NAMES, *ALIASES]))
    return name
