"""Readers of what clients send: a signed Ethereum transaction, and the GenLayer one inside it."""

from typing import Any, NamedTuple

import rlp
from eth_abi.abi import decode
from eth_abi.exceptions import DecodingError

from chainjig.core import secp256k1
from chainjig.core.errors import InputError
from chainjig.genlayer.sdk import calldata
from chainjig.genlayer.sdk.address import Address, keccak256
from chainjig.genlayer.sdk.wire import Call

#: Localnet's id, the one that genlayer-py 0.18 has for it, and that of studio_devnet.
CHAIN_IDS = (61127, 61999, 61997)
CONSENSUS_ADDRESS = Address("0xb7278A61aa25c888815aFC32Ad3cC52fF24fE575")
ZERO_ADDRESS = Address(bytes(Address.SIZE))
NEW_TRANSACTION = f"0x{keccak256(b'NewTransaction(bytes32,address,address)').hex()}"

_ADD = {"_sender": "address", "_recipient": "address", "_numOfInitialValidators": "uint256"}
_ADD |= {"_maxRotations": "uint256", "_calldata": "bytes", "_validUntil": "uint256"}
_EVENT = {"txId": "bytes32", "recipient": "address", "activator": "address"}
#: How a transaction's fees are to be spent, and how they are shared among its messages.
_FEES = "(uint256,uint256,uint256,uint256,uint256,uint256,uint256[],uint256,uint256,uint256)"
_SHARES = "(uint8,bool,uint256,address,bytes32,uint256,bytes)[]"
_WITH_FEES = f"(address,address,uint256,uint256,uint256,uint256,uint256,{_FEES},bytes,{_SHARES})"
_SIGNATURES = [
    ("addTransaction", list(_ADD.values())),
    ("addTransaction", list(_ADD.values())[:-1]),
    ("addTransaction", [_WITH_FEES]),
    ("submitAppeal", ["bytes32"]),
    ("submitAppeal", ["bytes32", "uint256"]),
    ("topUpAndSubmitAppeal", ["bytes32", "uint256", _FEES]),
]
_FUNCTIONS = {
    keccak256(f"{name}({','.join(types)})".encode())[:4]: (name, types)
    for name, types in _SIGNATURES
}


def _function(name: str, inputs: dict[str, str]) -> dict[str, object]:
    listed = [{"name": key, "type": kind} for key, kind in inputs.items()]
    entry = {"type": "function", "name": name, "stateMutability": "payable"}
    return entry | {"inputs": listed, "outputs": []}


#: The consensus contract's ABI. It has only what we serve, as genlayer-py parses it twice for each
#: transaction.
ABI = [
    _function("addTransaction", _ADD),
    _function("submitAppeal", {"_txId": "bytes32"}),
    {
        "type": "event",
        "name": "NewTransaction",
        "anonymous": False,
        "inputs": [{"name": key, "type": kind, "indexed": True} for key, kind in _EVENT.items()],
    },
]

#: For each type of transaction, the number of fields, and the positions of the nonce and the
#: recipient.
_LAYOUTS = {0: (9, 0, 3), 1: (11, 1, 4), 2: (12, 1, 5)}


class Signed(NamedTuple):
    """A signed Ethereum transaction, whose sender was recovered from its signature."""

    hash: str
    sender: Address
    nonce: int
    to: Address
    value: int
    data: bytes


def read_signed(raw: bytes) -> Signed:
    """Read a legacy, EIP-2930 or EIP-1559 transaction for this chain, or raise InputError."""
    kind = raw[0] if raw and raw[0] in (1, 2) else 0
    fields = _list(raw[1:] if kind else raw, "The signed transaction")
    count, nonce_at, to_at = _LAYOUTS[kind]
    plain = [*fields[: to_at + 3], *fields[-3:]]
    if len(fields) != count or not all(isinstance(field, bytes) for field in plain):
        raise InputError("The signed transaction is not a legacy, EIP-2930 or EIP-1559 one.")
    to, value, data = fields[to_at : to_at + 3]
    if not to and not data:
        # Studio burns the value of a transfer to nobody.
        to = ZERO_ADDRESS.as_bytes
    if len(to) != Address.SIZE or len(value) > 32:
        raise InputError("The signed transaction needs a recipient, and a value of 256 bits.")
    v, r, s = map(int.from_bytes, fields[-3:])
    if kind:
        chain_id, parity = int.from_bytes(fields[0]), v
        body = raw[:1] + rlp.encode(fields[:-3])
    elif v in (27, 28):
        # A signature from before EIP-155 names no chain, and Studio takes it.
        chain_id, parity, body = CHAIN_IDS[0], v - 27, rlp.encode(fields[:6])
    else:
        chain_id, parity = divmod(max(v - 35, 0), 2)
        body = rlp.encode([*fields[:6], chain_id, 0, 0])
    if chain_id not in CHAIN_IDS:
        signed_for = f"chain {chain_id}" if 0 < chain_id < 2**64 else "no chain"
        raise InputError(
            f"The transaction is signed for {signed_for}, and this is {CHAIN_IDS[0]}. Create the "
            "client for localnet."
        )
    sender, nonce = _signer(keccak256(body), parity, r, s), int.from_bytes(fields[nonce_at])
    return Signed(
        f"0x{keccak256(raw).hex()}", sender, nonce, Address(to), int.from_bytes(value), data
    )


def _signer(digest: bytes, parity: int, r: int, s: int) -> Address:
    # EIP-2 allows only the lower of the two values of s that fit.
    if parity in (0, 1) and 0 < r < secp256k1.ORDER and 0 < s <= secp256k1.ORDER // 2:
        signature = r.to_bytes(32) + s.to_bytes(32) + bytes([parity])
        if key := secp256k1.recover(signature, digest, compressed=False):
            return Address(keccak256(key[1:])[-Address.SIZE :])
    raise InputError("The transaction's signature is invalid.")


class Addition(NamedTuple):
    """The arguments of addTransaction, after its sender."""

    to: str
    validators: int
    rotations: int
    data: bytes
    valid_until: int = 0
    #: What the contract gets, if the signed transaction's value also holds a deposit for fees.
    value: int | None = None


class Appeal(NamedTuple):
    """The arguments of submitAppeal: the transaction that is appealed."""

    hash: bytes
    #: The decision that it is meant for, if the client says.
    decision: int | None = None


def read_function(outer: Signed) -> Addition | Appeal | None:
    """Read a transaction's call of the consensus contract. A plain transfer has none."""
    if outer.to != CONSENSUS_ADDRESS and not outer.data:
        return None
    if outer.to != CONSENSUS_ADDRESS or outer.data[:4] not in _FUNCTIONS:
        raise InputError(
            "There is no EVM here. A transaction with data must call addTransaction or "
            f"submitAppeal at {CONSENSUS_ADDRESS.as_hex}, not 0x{outer.data[:4].hex()} at "
            f"{outer.to.as_hex}."
        )
    name, types = _FUNCTIONS[outer.data[:4]]
    try:
        arguments = decode(types, outer.data[4:])
    except (DecodingError, OverflowError):
        raise InputError(f"The arguments of {name} are not the ABI's {', '.join(types)}.") from None
    if name != "addTransaction":
        return Appeal(*arguments[:2])
    if types == [_WITH_FEES]:
        sender, to, validators, rotations, valid_until, _, value, _, data, _ = arguments[0]
        if value > outer.value:
            raise InputError(f"The transaction carries {outer.value}, less than its userValue.")
        arguments = sender, to, validators, rotations, data, valid_until, value
    # Every signature yields some signer, so this is the check that catches a forged one.
    if Address(arguments[0]) not in (outer.sender, ZERO_ADDRESS):
        raise InputError(
            f"The transaction is from {Address(arguments[0]).as_hex}, and its signature is not "
            "that account's."
        )
    return Addition(*arguments[1:])


class Payload(NamedTuple):
    """What a GenLayer transaction asks for. It has `code` only if it deploys."""

    code: bytes | None
    call: Call
    leader_only: bool


def read_payload(data: bytes, *, deploys: bool, reads: bool = False) -> Payload:
    """Read a transaction's data: RLP of any code, the calldata, and perhaps a leader-only flag.

    A read may send its calldata alone, whose first byte is lower than that of an RLP list.
    """
    if reads and data < b"\xc0":
        return Payload(None, _call(data), leader_only=False)
    fields = _list(data, "The transaction's data")
    code, rest = (fields[0], fields[1:]) if deploys and fields else (None, fields)
    if len(rest) not in (1, 2) or not all(isinstance(part, bytes) for part in fields):
        parts = "code, calldata" if deploys else "calldata"
        raise InputError(f"The transaction's data must be the RLP of [{parts}, leader_only].")
    return Payload(code, _call(rest[0]), leader_only=any(b"".join(rest[1:])))


def _call(raw: bytes) -> Call:
    try:
        given = calldata.decode(raw)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The transaction's calldata is malformed: {error}.") from None
    if isinstance(given, dict):
        # SDK v0.3's clients put the method under the empty key.
        method = given.get("method", given.get(""))
        args, kwargs = given.get("args", []), given.get("kwargs", {})
        if isinstance(method, str | None) and isinstance(args, list) and isinstance(kwargs, dict):
            return Call(method, args, kwargs)
    raise InputError("The calldata must map method to text, args to a list and kwargs to a map.")


def _list(raw: bytes, role: str) -> list[Any]:
    try:
        fields = rlp.decode(raw)
    except (rlp.DecodingError, RecursionError):
        fields = None
    if not isinstance(fields, list):
        raise InputError(f"{role} is not an RLP list.")
    return fields
