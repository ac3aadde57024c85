"""The fake's storage, and how it treats names and values when it has no metadata."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from chainjig.bittensor.sdk import Composable, ComposedCall, sdk
from chainjig.core.errors import InputError, UnsupportedError, shown
from chainjig.core.harness import detached
from chainjig.substrate.errors import UnknownNameError
from chainjig.substrate.scale.values import unknown

Key = tuple[object, ...]
Params = Sequence[object] | None
#: Pairs of the block from which a value holds, and the value as it is stored.
Versions = tuple[tuple[float, object], ...]

_UNSEEDED = object()
_UNCHANGING = int | float | str | bytes | None
_TAO = 10**9
#: The answers that let the SDK's checks before a write pass: every subnet exists, every hotkey is
#: uid 0 on it, and nothing is rate limited. The SDK's own tests count on these figures.
_SUBTENSOR = {
    **dict.fromkeys(("NetworksAdded", "SubnetEmissionEnabled"), True),
    **dict.fromkeys(("Burn", "SubnetLocked"), _TAO),
    **dict.fromkeys(
        "BlocksSinceLastStep Delegates LastUpdate MinAllowedWeights NetworkRegisteredAt "
        "SubnetworkN TotalAlphaStaked Uids WeightsSetRateLimit".split(),
        0,
    ),
    "CommitRevealWeightsEnabled": False,
    "Difficulty": 10_000_000,
    "ImmunityPeriod": 4096,
    "MaxWeightsLimit": 2**16 - 1,
    "RevealPeriodEpochs": 1,
    "Tempo": 360,
    "TxRateLimit": 1000,
}
_ANSWERS: dict[str, dict[str, object]] = {
    "SubtensorModule": _SUBTENSOR | {"InitialStartCallDelay": 100},
    "System": {"Account": {"data": dict.fromkeys(("free", "reserved", "frozen"), 0)}},
    "Timestamp": {"Now": 1_700_000_000_000},
    "Aura": {"SlotDuration": 12_000},
    "Balances": {"ExistentialDeposit": 500},
    "SwapRuntimeApi": {"current_alpha_price": _TAO},
    "SubnetRegistrationRuntimeApi": {"get_network_registration_cost": _TAO},
    "BetaBasketRuntimeApi": {"get_validator_basket": []},
}
#: The variants of `DispatchError` that belong to no pallet, and so are not in the bindings.
_DISPATCH_ERRORS = (
    "Other CannotLookup BadOrigin ConsumerRemaining NoProviders TooManyConsumers Token Arithmetic "
    "Transactional Exhausted Corruption Unavailable RootNotAllowed Trie"
).split()
#: The modules of the SDK's bindings, and the words for what each holds.
_KINDS = {
    "storage": ("pallet with storage", "storage item"),
    "constants": ("pallet with constants", "constant"),
    "runtime_apis": ("runtime API", "method"),
    "calls": ("pallet with calls", "call"),
}


def _frozen(value: object) -> object:
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclass
class Table:
    """A storage item that takes any key and value. A subclass holds both to the metadata."""

    name: str
    #: What an entry reads as when nothing was seeded.
    absent: object
    _entries: dict[Key, Versions] = field(default_factory=dict)
    _default: object = _UNSEEDED
    _from_seed_map: frozenset[Key] = frozenset()
    #: The keys whose values a test or a program may hold, and so could change in place. Copies of
    #: the table share the values of all other keys.
    _lent: set[Key] = field(default_factory=set, compare=False)

    def copy(self) -> Self:
        """Give a copy that shares nothing which a test or a program could change."""
        entries = self._entries | {key: detached(self._entries[key]) for key in self._lent}
        return replace(self, _entries=entries, _default=detached(self._default), _lent=set())

    def _lend(self, key: Key) -> None:
        """Stop sharing a key's values with copies, as a test or a program is to hold one."""
        if key in self._entries:
            self._entries[key] = detached(self._entries[key])
        self._lent.add(key)

    def _key(self, params: Params, *, is_prefix: bool = False, is_sent: bool = False) -> Key:
        """Give a key as it is stored. `is_sent` says that it is the program's, not the test's."""
        if not isinstance(params, list | tuple | None):
            raise InputError(f"The keys of {self.name} go in a list, not {shown(params)}.")
        return tuple(map(_frozen, params or ()))

    def _parts(self, prefix: Key, key: object) -> Sequence[object]:
        """Split the key of one of `seed_map`'s pairs."""
        return key if isinstance(key, tuple) else (key,)

    def _store(self, value: object) -> object:
        return value

    def _load(self, stored: object) -> object:
        return stored

    def _pairs(self, prefix: Key, found: dict[Key, object]) -> Iterable[tuple[Key, object]]:
        """Give those of the entries that are under a prefix, with the rest of their keys."""
        for key, stored in found.items():
            if len(key) > len(prefix) and key[: len(prefix)] == prefix:
                yield key[len(prefix) :], stored
            # A seeded map's keys may lack a start that only the query gives.
            elif len(key) == 1 and key in self._from_seed_map:
                yield key, stored

    def _put(self, key: Key, stored: object, since: float) -> None:
        if key not in self._lent and not isinstance(stored, _UNCHANGING):
            self._lend(key)
        earlier = self._entries.get(key, ())
        if earlier and earlier[-1][0] == since:
            earlier = earlier[:-1]
        self._entries[key] = (*earlier, (since, stored))

    def _at(self, key: Key, block: int | None) -> object:
        for since, stored in reversed(self._entries.get(key, ())):
            if block is None or since <= block:
                if key in self._lent or isinstance(stored, _UNCHANGING):
                    return stored
                self._lend(key)
                return self._at(key, block)
        return _UNSEEDED

    def seed(self, params: Params, value: object, since: float) -> None:
        """Set one entry, from the block `since` on."""
        self._put(self._key(params), self._store(value), since)

    def seed_default(self, value: object) -> None:
        """Set the value of every key that has none of its own, at every block."""
        self._default = self._store(value)

    def seed_map(
        self, pairs: Iterable[tuple[object, object]], prefix: Sequence[object], since: float
    ) -> None:
        """Set entries from the block `since` on, in place of the last call's under this prefix."""
        start = self._key(prefix, is_prefix=True)
        new = {self._key([*prefix, *self._parts(start, k)]): self._store(v) for k, v in pairs}
        old = {key for key in self._from_seed_map if key[: len(start)] == start}
        for key, stored in (dict.fromkeys(old, _UNSEEDED) | new).items():
            self._put(key, stored, since)
        self._from_seed_map = self._from_seed_map.difference(old).union(new)

    def read(self, params: Params, block: int | None) -> object:
        """Give an entry at a block, or at the head for None."""
        stored = self._at(self._key(params, is_sent=True), block)
        stored = self._default if stored is _UNSEEDED else stored
        return self._load(detached(self.absent) if stored is _UNSEEDED else stored)

    def read_map(self, params: Params, block: int | None) -> list[tuple[object, object]]:
        """Give the entries under a prefix at a block, each as the rest of its keys and a value."""
        prefix = self._key(params, is_prefix=True, is_sent=True)
        size = len(prefix)
        keys = [key for key in self._entries if key[:size] == prefix or len(key) == 1]
        found = {k: v for k in keys if (v := self._at(k, block)) is not _UNSEEDED}
        pairs = self._pairs(prefix, found)
        return [(free[0] if len(free) == 1 else free, self._load(v)) for free, v in pairs]


def _answer(owner: str, name: str) -> object:
    return _ANSWERS.get(owner, {}).get(name)


class LooseRules:
    """The rules of a fake with no metadata, which takes any value.

    It takes any name too, unless `check_names` holds names to the SDK's bindings. `TypedRules` has
    the same methods.
    """

    spec_version = 300

    def __init__(self, *, check_names: bool) -> None:
        self._check_names = check_names

    def _binding(self, kind: str, container: str, name: str) -> object:
        """Give what the SDK's bindings have for a name, or None if names are not checked."""
        if not self._check_names:
            return None
        found: object = sdk(f"_generated.{kind}")
        for words, wanted in zip(_KINDS[kind], (container, name), strict=True):
            known = [key for key in vars(found) if not key.startswith("__")]
            # The bindings put an underscore after a name that is one of Python's keywords.
            spelling = next((key for key in (wanted, f"{wanted}_") if key in known), None)
            if spelling is None:
                owner = f"{container} has" if words == _KINDS[kind][1] else "The chain has"
                problem = unknown(f"{owner} no {words}", wanted, known)
                raise UnknownNameError(f"{problem} (By the bindings of the installed SDK.)")
            found = getattr(found, spelling)
        return found

    def block(self, block_hash: str, head: int) -> int:
        """Give the number in a block's hash, even if the chain has not reached it."""
        return int(block_hash, 16)

    def table(self, module: str, item: str) -> Table:
        """Make an empty table for a storage item."""
        self._binding("storage", module, item)
        return Table(f"{module}.{item}", _answer(module, item))

    def constant(self, module: str, name: str, *seeded: object) -> object:
        """Give a constant's seeded value, if one is passed, or else its default."""
        self._binding("constants", module, name)
        return seeded[0] if seeded else _answer(module, name)

    def arguments(self, api: str, method: str, params: object) -> object:
        """Give a runtime call's arguments as they are, for a seeded function."""
        self._binding("runtime_apis", api, method)
        return params

    def check_method(self, api: str, method: str) -> None:
        """Raise UnknownNameError if names are checked and the SDK lacks this runtime API."""
        self._binding("runtime_apis", api, method)

    def result(self, api: str, method: str, *seeded: object) -> object:
        """Give a runtime call's seeded result, if one is passed, or else its default."""
        return seeded[0] if seeded else copy.copy(_answer(api, method))

    def events(self, records: Sequence[object]) -> list[object]:
        """Give a copy of the list of seeded event records."""
        return list(records)

    def compose(self, call: Composable) -> ComposedCall:
        """Compose a call. If names are checked, so are those of its parameters."""
        if isinstance(call, ComposedCall):
            return call
        module, function, params = call
        builder = self._binding("calls", module, function)
        if callable(builder) and isinstance(params, Mapping):
            blanks = [None] * len(inspect.signature(builder).parameters)
            wanted = list(builder(*blanks).params)
            if params.keys() != set(wanted):
                raise UnknownNameError(
                    f"{module}.{function} takes {', '.join(wanted) or 'nothing'}, "
                    f"not {', '.join(map(str, params)) or 'nothing'}."
                )
        return ComposedCall(module, function, params)

    def check_composed(self, call: object) -> None:
        """Accept anything as a call."""

    def signed_nonce(self, extrinsic: object) -> int | None:
        """Give None, as no nonce can be read from an extrinsic without metadata."""
        return None

    def error(self, name: str) -> tuple[str, str]:
        """Give an error's name without its pallet, and its docs."""
        errors = sdk("_generated.errors").ERRORS.values()
        known = {f"{error.pallet}.{error.name}": error.docs for error in errors}
        is_known = name in known or name.partition(".")[0] in _DISPATCH_ERRORS
        if self._check_names and not is_known:
            raise UnknownNameError(unknown("The installed SDK knows no error", name, known))
        return name.rpartition(".")[2], known.get(name, name)

    def decode(self, type_string: str, data: bytes) -> object:
        """Raise UnsupportedError, as decoding needs metadata."""
        raise UnsupportedError(f"To decode a {type_string}, give FakeSubstrate the metadata.")

    def signing_payload(self, call: bytes, nonce: int, tip: int) -> bytes:
        """Give a stand-in for the bytes to sign."""
        return repr((call, nonce, tip)).encode()
