"""How the fake treats names and values when it has no metadata."""

import copy
import inspect
from collections.abc import Mapping, Sequence

from chainjig.bittensor.sdk import Composable, ComposedCall, sdk
from chainjig.bittensor.store import Table
from chainjig.core.errors import UnsupportedError
from chainjig.substrate.errors import UnknownNameError
from chainjig.substrate.scale.values import unknown

_TAO = 10**9
#: What lets the SDK's checks before a write pass: every subnet exists, every hotkey is uid 0 on
#: it, and nothing is rate limited. The SDK's own tests count on these figures.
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


def _answer(owner: str, name: str) -> object:
    return _ANSWERS.get(owner, {}).get(name)


class LooseRules:
    """Takes any value, and any name unless `check_names` holds them to the SDK's bindings."""

    spec_version = 300

    def __init__(self, check_names: bool) -> None:
        self._check_names = check_names

    def _binding(self, kind: str, container: str, name: str) -> object:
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
        return int(block_hash, 16)

    def table(self, module: str, item: str) -> Table:
        self._binding("storage", module, item)
        return Table(f"{module}.{item}", _answer(module, item))

    def constant(self, module: str, name: str, *seeded: object) -> object:
        self._binding("constants", module, name)
        return seeded[0] if seeded else _answer(module, name)

    def arguments(self, api: str, method: str, params: object) -> object:
        self._binding("runtime_apis", api, method)
        return params

    def check_method(self, api: str, method: str) -> None:
        self._binding("runtime_apis", api, method)

    def result(self, api: str, method: str, *seeded: object) -> object:
        return seeded[0] if seeded else copy.copy(_answer(api, method))

    def events(self, records: Sequence[object]) -> list[object]:
        return list(records)

    def compose(self, call: Composable) -> ComposedCall:
        if isinstance(call, ComposedCall):
            return call
        module, function, params = call
        if callable(builder := self._binding("calls", module, function)) and isinstance(
            params, Mapping
        ):
            blanks = [None] * len(inspect.signature(builder).parameters)
            wanted = list(builder(*blanks).params)
            if params.keys() != set(wanted):
                raise UnknownNameError(
                    f"{module}.{function} takes {', '.join(wanted) or 'nothing'}, "
                    f"not {', '.join(map(str, params)) or 'nothing'}."
                )
        return ComposedCall(module, function, params)

    def check_composed(self, call: object) -> None:
        pass

    def signed_nonce(self, extrinsic: object) -> int | None:
        return None

    def error(self, name: str) -> tuple[str, str]:
        """Its bare name, and its docs."""
        errors = sdk("_generated.errors").ERRORS.values()
        known = {f"{error.pallet}.{error.name}": error.docs for error in errors}
        is_known = name in known or name.partition(".")[0] in _DISPATCH_ERRORS
        if self._check_names and not is_known:
            raise UnknownNameError(unknown("The installed SDK knows no error", name, known))
        return name.rpartition(".")[2], known.get(name, name)

    def decode(self, type_string: str, data: bytes) -> object:
        raise UnsupportedError(f"To decode a {type_string}, give FakeSubstrate the metadata.")

    def signing_payload(self, call: bytes, nonce: int, tip: int) -> bytes:
        return repr((call, nonce, tip)).encode()
