"""The development accounts of a real node: their funds, and the sudo key."""

from chainjig.substrate.metadata import Metadata
from chainjig.substrate.nodes.base import BaseNode
from chainjig.substrate.scale.keys import ETHEREUM_NAMES

_NAMES = ("//Alice", "//Bob", "//Charlie", "//Dave", "//Eve", "//Ferdie")


def dev_accounts(metadata: Metadata) -> tuple[str, ...]:
    """The first gets the sudo key. A chain whose kind of account we do not know has none."""
    return {"sr25519": _NAMES, "ethereum": ETHEREUM_NAMES + _NAMES, None: ()}[metadata.key_scheme]


def sudo_holder(node: BaseNode) -> str | None:
    """The development account that has the sudo key."""
    key, metadata = node.query("Sudo", "Key"), node.metadata
    return next((uri for uri in dev_accounts(metadata) if metadata.address(uri) == key), None)


def endow(node: BaseNode, *, is_live: bool) -> None:
    """On top of the first block's state, whose root and hash stay those of the real chain."""
    metadata, accounts = node.metadata, dev_accounts(node.metadata)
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
    if has_sudo and not sudo_holder(node) and (is_live or not node.query("Sudo", "Key")):
        node.seed("Sudo", "Key", [], accounts[0])
