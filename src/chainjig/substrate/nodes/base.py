"""What a test can do with either node."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeVar

from chainjig.core.errors import InputError, UnsupportedError, did_you_mean, shown
from chainjig.core.trace import render_trace
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.backend import Backend, BlockId, Params, Snapshot, events_in
from chainjig.substrate.nodes.events import Event
from chainjig.substrate.nodes.harness import Fault, NodeHarness
from chainjig.substrate.scale.keys import Impersonator, ss58_decode
from chainjig.substrate.scale.wire import bytes_or_hex
from chainjig.substrate.state.blocks import Block
from chainjig.substrate.state.state import State

if TYPE_CHECKING:
    from chainjig.substrate.nodes.launch.program import Program, StrPath

T = TypeVar("T")
Key = TypeVar("Key")

_ONLY_ON = {
    "`substrate_node`, which carries calls out,": "pallet sign submit submit_extrinsic sudo "
    "time_limit upgrade warp",
    "`fake_node`, which records calls,": "fee last_call queue_error queue_events queue_refusal "
    "seed_constant seed_runtime submissions",
}


class BaseNode:
    """A chain in this process, with a JSON-RPC server for clients. Any thread may use it."""

    def __init__(self, backend: Backend[Any], fixture: str) -> None:
        #: The side that chainjig's own tools use. A test has no need of it.
        self.harness = NodeHarness(backend, fixture)
        self._backend, self._lock = backend, backend.lock

    def __repr__(self) -> str:
        # This takes no lock, as a failing assert must not wait for a client's request.
        return f"<{type(self).__name__} {self.name!r} at block {self._backend.head.number}>"

    if not TYPE_CHECKING:
        # A type checker that saw this method would accept any name.
        def __getattr__(self, name: str) -> NoReturn:
            owner = next((node for node, names in _ONLY_ON.items() if name in names.split()), None)
            hint = f" Only {owner} has it." if owner else did_you_mean(name, dir(self))
            raise AttributeError(f"{type(self).__name__} has no {name!r}.{hint}")

        def __setattr__(self, name: str, value: object) -> None:
            # Reading refuses a misspelt name, which would change nothing and outlast the test.
            # A user's subclass may have attributes of its own.
            is_ours = type(self).__module__.startswith("chainjig.")
            is_public = name != "harness" and not name.startswith("_")
            if is_ours and is_public and callable(getattr(self, name)) and not callable(value):
                raise AttributeError(f"{type(self).__name__}.{name} is a method, and no setting.")
            super().__setattr__(name, value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        try:
            if kind is None:
                self.harness.check_programs()
        finally:
            self.close()

    def close(self) -> None:
        """Stop the launched programs, the server and the timer."""
        self.harness.close()

    @property
    def url(self) -> str:
        """The WebSocket's URL. Reading it starts the server, on a free port of 127.0.0.1."""
        return self.harness.url()

    @property
    def http_url(self) -> str:
        """The URL for JSON-RPC over HTTP. Reading it starts the server too."""
        return "http" + self.url.removeprefix("ws")

    @property
    def name(self) -> str:
        """The chain's name, as `system_chain` gives it."""
        return self._backend.name

    @property
    def genesis_hash(self) -> str:
        """The hash of block 0, in hex."""
        return self._backend.genesis_hash

    @property
    def head(self) -> Block:
        """The latest block."""
        return self.block()

    @property
    def finalized_head(self) -> Block:
        """The last final block. It trails the blocks that clients have waited for by two."""
        with self._lock:
            return self._backend.block(self._backend.finalized)

    @property
    def metadata(self) -> Metadata:
        """The metadata of the head's runtime, which an upgrade changes."""
        with self._lock:
            return self._backend.metadata

    def drop_connections(self) -> None:
        """Cut every client off, as a network failure would. They can connect again."""
        self.harness.drop_connections()

    def fail_next(
        self, method: str, *, times: int = 1, code: int = -32603, message: str = "Internal error"
    ) -> None:
        """Answer the next `times` requests for an RPC method, or an alias, with this error."""
        self.harness.plan(Fault(method, times, error=(code, message)))

    def drop_next(self, method: str, *, times: int = 1, after: bool = False) -> None:
        """Hang up on the next requests for a method; with `after`, once it has had its effect."""
        self.harness.plan(Fault(method, times, takes_effect=after))

    def block(self, block: BlockId = None) -> Block:
        """Give the block with this number or hash, or the head."""
        with self._lock:
            return self._backend.block(block)

    def state_at(self, block: BlockId) -> State:
        """Give all the storage that a block left, by raw keys."""
        with self._lock:
            return self._backend.state_at(block)

    def call_runtime(self, state: State, name: str, data: bytes) -> bytes:
        """Make a runtime call in raw bytes, for metadata that does not describe the API."""
        with self._lock:
            return self._backend.call_runtime(state, name, data)

    def query(self, pallet: str, item: str, params: Params = (), *, block: BlockId = None) -> Any:
        """Read a storage entry. `params` lists its keys, and `block` is a number or a hash."""
        with self._lock:
            return self._backend.query(pallet, item, params, block)

    def query_map(
        self, pallet: str, item: str, params: Params = (), *, block: BlockId = None
    ) -> list[tuple[Any, Any]]:
        """Give the entries whose keys start with `params`, in the chain's order."""
        with self._lock:
            state = self.state_at(block)
            storage = self._backend.metadata_of(state).storage(pallet, item)
            keys, fixed = state.keys(storage.prefix(params)), len(params or ())
            return [storage.decode_pair(key, state.get(key) or b"", fixed) for key in keys]

    def runtime_call(
        self, api: str, method: str, params: object = (), *, block: BlockId = None
    ) -> Any:
        """Call a runtime API, with its arguments in order or by name."""
        with self._lock:
            state = self.state_at(block)
            metadata = self._backend.metadata_of(state)
            arguments = metadata.encode_arguments(api, method, params)
            result = self.call_runtime(state, f"{api}_{method}", arguments)
            return metadata.decode_result(api, method, result)

    def events(self, block: BlockId = None) -> list[Event]:
        """Give all the events of a block, or of the head."""
        with self._lock:
            return events_in(self._backend.author_metadata(self.block(block)), self.state_at(block))

    def balance(self, account: object) -> int:
        """Give the free balance of an address, a key pair or a name such as `//Alice`."""
        return int(self.query("System", "Account", [account])["data"]["free"])

    def nonce(self, account: object) -> int:
        """Give an account's next nonce, counting extrinsics that wait for a block."""
        with self._lock:
            return self._backend.nonce(account)

    def impersonate(self, account: object) -> Impersonator:
        """Give a signer for an account whose key nobody has, as on a fork.

        Only the check of the signature is waived. The account pays fees and uses its nonces.
        """
        metadata = self.metadata
        if metadata.key_scheme != "sr25519":
            raise UnsupportedError(
                "Only accounts of 32 bytes can be impersonated. On this chain, make the call "
                "through `sudo` with Utility.dispatch_as."
            )
        address = metadata.address(account)
        return Impersonator(ss58_decode(address), address, metadata.ss58_format)

    def seed(self, pallet: str, item: str, params: Params, value: object) -> None:
        """Set a storage entry in the head's state, with no new block.

        `params` is the list of its keys. A `value` of None removes an entry that has no default.
        """
        with self._lock:
            storage = self.metadata.storage(pallet, item)
            self._backend.seed({storage.key(params): storage.stored(value)})

    def seed_map(
        self, pallet: str, item: str, pairs: Mapping[Key, object] | Iterable[tuple[Key, object]]
    ) -> None:
        """Add entries to a storage map, given as a dict or as pairs. Several keys go in a tuple."""
        with self._lock:
            storage, changes = self.metadata.storage(pallet, item), {}
            for key, value in pairs.items() if isinstance(pairs, Mapping) else pairs:
                is_several = len(storage.key_types) != 1
                keys = key if is_several and isinstance(key, list | tuple) else [key]
                changes[storage.key(keys)] = storage.stored(value)
            self._backend.seed(changes)

    def seed_raw(self, changes: Mapping[Key, bytes | str | None]) -> None:
        """Change entries by their storage keys, in bytes or hex. None removes an entry."""
        raw = {bytes_or_hex(k): None if v is None else bytes_or_hex(v) for k, v in changes.items()}
        with self._lock:
            self._backend.seed(raw)

    def set_balance(self, account: object, amount: int) -> None:
        """Set an account's free balance, and keep the total issuance in step.

        As on a chain, an account that is left with nothing is removed, together with its nonce.
        """
        with self._lock:
            info = self.query("System", "Account", [account])
            before, info["data"]["free"] = info["data"]["free"], amount
            issuance = self.query("Balances", "TotalIssuance") - before
            # A balance is one of an account's providers, the things that keep it in existence.
            is_needed = amount != 0 or info["data"]["reserved"] or info["consumers"]
            if is_needed or not self.metadata.constant("Balances", "ExistentialDeposit"):
                info["providers"] = max(info["providers"], 1)
            elif before:
                info["providers"] = max(info["providers"] - 1, 0)
            accounts = self.metadata.storage("System", "Account")
            total = self.metadata.storage("Balances", "TotalIssuance")
            encoded, exists = accounts.encode(info), info["providers"] or info["sufficients"]
            changes = {accounts.key([account]): encoded if exists else None}
            self._backend.seed(changes | {total.key(): total.encode(max(issuance + amount, 0))})

    def advance(self, blocks: int = 1) -> Block:
        """Build blocks, which take what waits in the pool, and give the last.

        Launched programs run for 12 virtual seconds before each. If one fails, it raises
        ProgramError.
        """
        return self.harness.advance(block_count(blocks))

    def launch(
        self,
        script: "StrPath",
        *args: "StrPath",
        python: "StrPath | None" = None,
        env: "Mapping[str, StrPath | None] | None" = None,
    ) -> "Program":
        """Start a Python program on the chain's virtual clock, and return once it waits.

        It has a process of its own under `python`, a new HOME, and `env` added to the test's
        variables. Give it `url` to connect to. `-m` and a module may stand in place of a script.
        """
        from chainjig.substrate.nodes.launch.program import Launch

        return self.harness.launch(Launch((script, *args), python, env or {}))

    @property
    def stall_limit(self) -> float:
        """The real seconds for which a launched program may keep the clock from moving."""
        return self._backend.stall_limit

    @stall_limit.setter
    def stall_limit(self, seconds: float) -> None:
        if not isinstance(seconds, int | float) or not seconds > 0:
            raise InputError(f"`stall_limit` is seconds above 0, not {shown(seconds)}.")
        self._backend.stall_limit = min(seconds, 10**6)

    def start_timer(self, seconds: float) -> None:
        """Build a block this often in real time, and no longer when a client waits for one."""
        if not isinstance(seconds, int | float) or not 0 < seconds < 10**6:
            raise InputError(
                f"The time between blocks must be seconds above 0, not {shown(seconds)}."
            )
        with self._lock:
            self._backend.set_timer(seconds)

    def stop_timer(self) -> None:
        """Go back to building blocks when a client waits for one."""
        self._backend.stop_timer()

    def trace(self) -> str:
        """Give the latest extrinsics with their events, and what a program may wait for."""
        return render_trace(self.harness.calls())

    def snapshot(self) -> Snapshot:
        """Save the chain as it is now, for `revert`."""
        with self._lock:
            return self._backend.snapshot()

    def revert(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot. Each can be used any number of times, and in any order."""
        if not isinstance(snapshot, Snapshot):
            raise InputError(f"revert takes what snapshot() gave, not {shown(snapshot)}.")
        with self._lock:
            self._backend.revert(snapshot)

    def load_fixture(self, setup: Callable[..., T]) -> T:
        """Run `setup(node)` once. After that, restores the chain that it left and its result."""
        return self.harness.load_fixture(setup, self)


def block_count(blocks: int) -> int:
    """Check the argument of `advance`."""
    if type(blocks) is not int or blocks < 0:
        raise InputError(f"advance takes a whole number of blocks, 0 or more, not {shown(blocks)}.")
    return blocks
