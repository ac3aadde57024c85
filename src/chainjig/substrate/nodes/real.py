"""A node that runs the chain's own runtime."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Never, Self

from chainjig.core.errors import ChainjigError, InputError, UnsupportedError, shown
from chainjig.core.net import Url
from chainjig.core.run import notice
from chainjig.substrate.client import is_url
from chainjig.substrate.errors import InvalidTransactionError, RuntimeCallError
from chainjig.substrate.metadata import Metadata, metadata_in
from chainjig.substrate.nodes.base import BaseNode
from chainjig.substrate.nodes.events import DispatchError, Receipt
from chainjig.substrate.nodes.real_backend import RealBackend
from chainjig.substrate.runtime.runtime import TIME_LIMIT
from chainjig.substrate.runtime.validity import name_custom
from chainjig.substrate.scale.keys import ETHEREUM_NAMES, Keypair, Signer
from chainjig.substrate.scale.values import IMMORTAL, era_birth, mortal_era
from chainjig.substrate.scale.wire import bytes_or_hex
from chainjig.substrate.sources import SourceName, open_source
from chainjig.substrate.state.blocks import Block

#: How many of the latest blocks keep their state. Each costs some tens of kilobytes.
HISTORY = 1024
_DEV_NAMES = ("//Alice", "//Bob", "//Charlie", "//Dave", "//Eve", "//Ferdie")
_MAX_MIGRATION_BLOCKS = 10_000
_SS58 = re.compile(r"[1-9A-HJ-NP-Za-km-z]{46,50}")


class NodePallet(NamedTuple):
    """A pallet of a node, as a target for `explore`."""

    node: "Node"
    name: str


class Node(BaseNode):
    """A chain on its own runtime, whose fees, weights and rules are the real ones."""

    _backend: RealBackend

    def __init__(
        self,
        source: SourceName,
        preset: str | None = None,
        patch: Mapping[str, object] | None = None,
        *,
        history: int | None = HISTORY,
        time_limit: float = TIME_LIMIT,
        block: int | str | None = None,
        archive: bool = False,
    ) -> None:
        """Start a chain from a runtime, a chain spec or `sample`, or fork a node's URL at `block`.

        `preset` names one of the runtime's genesis configs, and `patch` changes that config.
        `history` is how many of the latest blocks keep their state. With `archive` all do, and
        clients can read it. `time_limit` is the seconds on the CPU that one runtime call may take.
        """
        source = Url(source) if is_url(source) else source
        if history is not None and (type(history) is not int or history < 2):
            raise InputError(
                f"`history` is 2 blocks or more, or None for all; not {shown(history)}."
            )
        history = None if archive else history
        if isinstance(source, Url):
            if preset or patch:
                raise InputError("A fork takes no preset or patch. Use `seed` on the node.")
            backend = RealBackend.forked(source, block, history)
        elif block is not None:
            raise InputError("Only a fork starts at a `block`.")
        else:
            backend = RealBackend.at_genesis(open_source(source), preset, patch, history)
        backend.is_archive = history is None
        super().__init__(backend, "substrate_node")
        try:
            self.time_limit = time_limit
            endow(self, is_live=backend.is_live)
        except BaseException:
            self.close()
            raise

    @classmethod
    def fork(cls, url: str, block: int | str | None = None, **options: Any) -> Self:
        """Go on from a node's block, by default its last final one, and never write to it."""
        if not is_url(url):
            raise InputError("A fork needs a node's URL, such as ws://127.0.0.1:9944.")
        url = Url(url)
        return cls(url, block=block, **options)

    @property
    def time_limit(self) -> float:
        """The seconds on the CPU that one runtime call may take."""
        return self._backend.extras

    @time_limit.setter
    def time_limit(self, seconds: float) -> None:
        if not isinstance(seconds, int | float) or not seconds > 0:
            raise InputError(f"`time_limit` is seconds above 0, not {shown(seconds)}.")
        self._backend.extras = min(seconds, 10**9)

    def warp(self, seconds: float) -> Block:
        """Build one block, at least this much later than the last."""
        if not isinstance(seconds, int | float) or not 0 <= seconds < 10**11:
            raise InputError(f"Time moves only forward: warp takes seconds, not {shown(seconds)}.")
        with self._lock:
            clock = self._backend.clock
            before = clock.setting
            start = self._backend.now() or before.not_before
            clock.setting = before._replace(not_before=start + round(seconds * 1000))
            try:
                return self._backend.advance(1)
            finally:
                clock.setting = before

    def follow_the_clock(self) -> None:
        """Make every later block no earlier than the time of day."""
        with self._lock:
            clock = self._backend.clock
            clock.setting = clock.setting._replace(follows_time_of_day=True)

    def pallet(self, name: str) -> NodePallet:
        """Give a pallet as a target for `explore`."""
        return NodePallet(self, self.metadata.pallet(name).name)

    def set_balance(self, account: object, amount: int) -> None:
        """Set an account's free balance. One that the chain would not keep gives a notice."""
        super().set_balance(account, amount)
        if 0 < amount < (least := self.metadata.constant("Balances", "ExistentialDeposit")):
            notice(
                f"set_balance gave an account less than the existential deposit of {least:,}. A "
                "chain would remove that account. Give it at least that much, or 0."
            )

    def _encode(
        self, pallet: object, name: str | None, arguments: dict[str, object], *unnamed: object
    ) -> bytes:
        metadata = self.metadata
        if isinstance(pallet, str) and name is not None:
            if unnamed:
                names = ", ".join(
                    f"{field.name}=..." for field in metadata.call(pallet, name).fields
                )
                raise InputError(
                    f"{pallet}.{name} takes its arguments by name ({names or 'it has none'}), and "
                    f"got {shown(unnamed[0])} without one. To pass a dict, put ** before it."
                )
            return metadata.encode_call(pallet, name, arguments)
        if arguments or unnamed or isinstance(pallet, str) or name is not None:
            raise InputError(
                f"{shown(pallet)} does not make a call here. Give a pallet, a call's name and its "
                'arguments, as in submit("//Dave", "Balances", "transfer_keep_alive", '
                'dest="//Bob", value=5), or one whole call.'
            )
        return metadata.codec.encode(metadata.codec.call_type, pallet, "call")

    def sign(
        self,
        signer: str | Signer,
        call: object,
        *,
        nonce: int | None = None,
        tip: int = 0,
        period: int | None = None,
    ) -> bytes:
        """Make an extrinsic of a whole call. It is valid for `period` blocks, or else for ever."""
        with self._lock:
            backend, metadata = self._backend, self.metadata
            if (scheme := metadata.key_scheme) is None:
                raise UnsupportedError(
                    "chainjig signs for accounts of 32 or 20 bytes: use a client."
                )
            if isinstance(signer, str) and _SS58.fullmatch(signer):
                raise InputError(
                    "The signer is an address, which cannot sign. Give its key pair, a "
                    "name such as //Alice, or `node.impersonate(address)`."
                )
            keypair = Keypair.from_uri(signer, scheme) if isinstance(signer, str) else signer
            if not hasattr(keypair, "sign"):
                hint = " Give its `hotkey` or its `coldkey`." if "coldkey" in dir(signer) else ""
                raise InputError(
                    f"A signer is a name such as //Alice or a key pair, not {shown(signer)}.{hint}"
                )
            era = mortal_era(period, backend.head.number) if period else IMMORTAL
            birth = 0 if isinstance(era, str) else era_birth(era, backend.head.number)
            birth_hash = backend.hash_of(birth) or ""
            nonce = backend.nonce(keypair) if nonce is None else nonce
            terms = metadata.terms(
                self.genesis_hash, nonce=nonce, tip=tip, era=era, birth=birth_hash
            )
            return metadata.extrinsics.sign(self._encode(call, None, {}), keypair, terms)

    def submit(
        self,
        signer: str | Signer,
        pallet: object,
        call: str | None = None,
        /,
        *unnamed: Never,
        **args: object,
    ) -> Receipt:
        """Sign a call, put it in a new block, and give its receipt. A failure raises DispatchError.

        `signer` is a key pair or a name such as `//Alice`. The call is a pallet's name, a call's
        name and its arguments by name, or else one whole call.
        """
        with self._lock:
            return self.submit_extrinsic(
                self.sign(signer, self._encode(pallet, call, args, *unnamed))
            )

    def submit_extrinsic(self, data: bytes | str) -> Receipt:
        """Put an extrinsic in a new block.

        It raises InvalidTransactionError if no block takes it, and DispatchError if it fails.
        """
        with self._lock:
            try:
                return _checked(self._backend.include_now(bytes_or_hex(data)))
            except InvalidTransactionError as error:
                name_custom(error, self.metadata.runtime_version.spec_name)
                raise

    def sudo(
        self, pallet: object, call: str | None = None, /, *unnamed: Never, **args: object
    ) -> Receipt:
        """Make a call as Root, in a new block, whether or not the chain has the Sudo pallet."""
        with self._lock:
            encoded = self._encode(pallet, call, args, *unnamed)
            if not self.metadata.has_storage("Sudo", "Key"):
                return _checked(self._backend.call_as_root(encoded))
            # With no such accounts, `submit` says why.
            if (holder := _sudo_holder(self)) or not _dev_accounts(self.metadata):
                return self.submit(holder or "", "Sudo", "sudo", call=encoded)
            key, signer = self.query("Sudo", "Key"), _dev_accounts(self.metadata)[0]
            self.seed("Sudo", "Key", [], signer)
            try:
                return self.submit(signer, "Sudo", "sudo", call=encoded)
            finally:
                if _sudo_holder(self) == signer:
                    self.seed("Sudo", "Key", [], key)

    def upgrade(
        self, source: SourceName, *, check_version: bool = True, check_weight: bool = True
    ) -> Block:
        """Switch to a new runtime, and build blocks until its migrations are done.

        If they fail, or weigh more than a block may, the chain keeps the old runtime.
        `check_version` demands the same name and a higher version, and `check_weight` a first block
        within the limit.
        """
        source = Url(source) if is_url(source) else source
        opened = open_source(source, with_code=True)
        with self._lock:
            old, new = self.metadata.runtime_version, opened.runtime.version
            if check_version and (
                new.spec_name != old.spec_name or new.spec_version <= old.spec_version
            ):
                raise InputError(
                    f"The chain would refuse to go from {old} to {new}: the name must stay and the "
                    "version rise. `check_version=False` does as `set_code_without_checks` does."
                )
            # Metadata that we cannot read must stop the upgrade before it starts.
            metadata_in(opened)
            before = self.snapshot()
            try:
                self._backend.set_code(opened.runtime.code)
                if check_weight:
                    _refuse_overweight(self)
                finish_migrations(self)
            except BaseException as error:
                if self.head is not before.moment.head:
                    self.revert(before)
                if isinstance(error, RuntimeCallError):
                    raise RuntimeCallError(f"The upgrade to {new} failed. {error}") from None
                raise
            return self.head


def _checked(receipt: Receipt) -> Receipt:
    if receipt.failure is not None:
        call = receipt.call.params["call"] if receipt.call.name == "Sudo.sudo" else receipt.call
        raise DispatchError(call.name, *receipt.failure, receipt)
    return receipt


def _dev_accounts(metadata: Metadata) -> tuple[str, ...]:
    """Name the development accounts. A chain whose kind of account we do not know has none."""
    if metadata.key_scheme is None:
        return ()
    return ETHEREUM_NAMES + _DEV_NAMES if metadata.key_scheme == "ethereum" else _DEV_NAMES


def _sudo_holder(node: BaseNode) -> str | None:
    """Name the development account that has the sudo key."""
    key, metadata = node.query("Sudo", "Key"), node.metadata
    return next((uri for uri in _dev_accounts(metadata) if metadata.address(uri) == key), None)


def endow(node: BaseNode, *, is_live: bool) -> None:
    """Fund the development accounts, and give the first of them the sudo key.

    It seeds the first block's state, whose root and hash stay those of the real chain.
    """
    metadata, accounts = node.metadata, _dev_accounts(node.metadata)
    if metadata.has_constant("Balances", "ExistentialDeposit"):
        least = metadata.constant("Balances", "ExistentialDeposit")
        is_narrow = len(metadata.constant_item("Balances", "ExistentialDeposit").value) <= 8
        # Ethereum's tokens have 18 decimals, and often no existential deposit.
        plenty = 10**24 if metadata.key_scheme == "ethereum" else 10**18
        for account in accounts:
            # On a live chain anyone can empty these accounts, and does.
            if node.balance(account) <= (max(1000 * least, plenty // 10**9) if is_live else 0):
                node.set_balance(account, 10**15 if is_narrow else max(plenty, least * 10**9))
    has_sudo = bool(accounts) and metadata.has_storage("Sudo", "Key")
    if has_sudo and not _sudo_holder(node) and (is_live or not node.query("Sudo", "Key")):
        node.seed("Sudo", "Key", [], accounts[0])


def _refuse_overweight(node: BaseNode) -> None:
    """Raise if the head, in which a new runtime migrated its storage, is over a block's limit."""
    classes = list(node.query("System", "BlockWeight").values())
    limits = node.metadata.constant("System", "BlockWeights")["max_block"]
    if not isinstance(limits, dict):
        # Before 2022 a weight was one number.
        classes, limits = [{"ref_time": weight} for weight in classes], {"ref_time": limits}
    for part, limit in limits.items():
        if (used := sum(weight[part] for weight in classes)) > limit:
            raise RuntimeCallError(
                f"Its first block has a weight ({part}) of {used:,}, which is {used / limit:.0%} "
                f"of the limit of {limit:,}. A chain may stall on it: spread the migrations over "
                "several blocks. `check_weight=False` takes it all the same."
            )


def finish_migrations(node: BaseNode) -> None:
    """Build blocks until pallet-migrations has done a new runtime's work."""
    # A runtime can give the pallet any name.
    pallets = node.metadata.pallets.values()
    name = next((p.name for p in pallets if p.storage.keys() >= {"Cursor", "Historic"}), None)
    if name is None:
        return
    for _ in range(_MAX_MIGRATION_BLOCKS):
        cursor = node.query(name, "Cursor")
        # Some runtimes drop the cursor after a failure, and go on with what is half migrated.
        if cursor == "Stuck" or any(e.name == f"{name}.UpgradeFailed" for e in node.events()):
            raise RuntimeCallError(f"A multi-block migration failed in block {node.head.number}.")
        if cursor is None:
            return
        node.harness.backend.advance(1)
    raise ChainjigError(f"The migrations had not ended after {_MAX_MIGRATION_BLOCKS:,} blocks.")
