"""The validators and the provider presets that clients manage, under Studio's method names."""

import dataclasses
import itertools
from collections.abc import Callable

from chainjig.core.errors import InputError
from chainjig.genlayer.studio import params, receipts
from chainjig.genlayer.studio.receipts import Json
from chainjig.genlayer.studio.records import Terms
from chainjig.genlayer.studio.state import State
from chainjig.genlayer.studio.validators import PLAIN, Profile, Seat, read_validator

MAX_VALIDATORS = 1000
_PRESET_FIELDS = ("provider", "model", "config", "plugin", "plugin_config")
_PRESETS: list[Json] = [
    {
        "provider": "openai",
        "model": model,
        "config": {},
        "plugin": "openai-compatible",
        "plugin_config": {"api_key_env_var": "OPENAIKEY", "api_url": None},
    }
    for model in ("gpt-4o", "gpt-4.1-mini", "gpt-5-mini")
]


class Registry:
    """The network's validators and presets.

    Until a client changes them, it lists five validators that answer as `--nondet` says.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        #: For "validators" and "presets", how many ids have been given out.
        self._issued = {"presets": len(_PRESETS)}
        self._presets = dict(enumerate(_PRESETS, 1))

    def methods(self) -> dict[str, Callable[..., object]]:
        """Give the JSON-RPC methods for validators and presets, by name."""
        return {
            "sim_createValidator": self._create,
            "sim_createRandomValidator": lambda stake: self._create_random(1, stake, stake)[0],
            "sim_createRandomValidators": self._create_random,
            "sim_getValidator": lambda address: _described(self._find(address)),
            "sim_getAllValidators": lambda: list(map(_described, self._listed())),
            "sim_countValidators": lambda: len(self._listed()),
            "sim_updateValidator": self._update,
            "sim_deleteValidator": self._delete,
            "sim_deleteAllValidators": self._delete_all,
            "sim_getProvidersAndModels": self._list_presets,
            "sim_addProvider": self._add_preset,
            "sim_updateProvider": self._update_preset,
            "sim_deleteProvider": self._delete_preset,
            "sim_resetDefaultsLlmProviders": self._reset_presets,
        }

    # Validators

    def _listed(self) -> list[Profile]:
        if "validators" in self._issued:
            return list(self._state.validators.values())
        return [dataclasses.replace(PLAIN, id=number) for number in range(Terms().validators)]

    def _find(self, address: object) -> Profile:
        wanted = params.address(address, "The validator's address").as_hex
        for profile in self._listed():
            if _described(profile)["address"] == wanted:
                return profile
        raise InputError(f"Validator {wanted} not found. sim_getAllValidators lists them.")

    def _add(self, profile: Profile) -> Json:
        number = self._state.add(self._issued, "validators", 1)
        return self._put(number, profile)

    def _put(self, number: int, profile: Profile) -> Json:
        profile = dataclasses.replace(profile, id=number)
        self._state.journal.set(self._state.validators, number, profile)
        return _described(profile)

    def _find_to_change(self, address: object) -> tuple[int, Profile]:
        """Find a validator. The first five become entries of their own, so that the rest stay."""
        if "validators" not in self._issued:
            for profile in self._listed():
                self._add(profile)
        found = self._find(address)
        assert found.id is not None
        return found.id, found

    def _create(
        self,
        stake: object,
        provider: object,
        model: object,
        config: object = None,
        plugin: object = None,
        plugin_config: object = None,
    ) -> Json:
        fields = _model_fields(provider, model, config, plugin, plugin_config)
        return self._add(read_validator({"stake": stake, **fields}))

    def _create_random(
        self,
        count: object,
        min_stake: object,
        max_stake: object,
        limit_providers: list[str] | None = None,
        limit_models: list[str] | None = None,
    ) -> list[Json]:
        """Make validators that bear the presets' names, and that answer as `--nondet` says."""
        wanted, stake = params.amount(count, "The count"), params.amount(min_stake, "The stake")
        if wanted > MAX_VALIDATORS or stake > params.amount(max_stake, "The stake"):
            raise InputError(f"Give a count of up to {MAX_VALIDATORS}, and the least stake first.")
        if not all(isinstance(names, list | None) for names in (limit_providers, limit_models)):
            raise InputError("The providers and the models must each be a list of names.")
        labels = [
            {name: preset[name] for name in ("provider", "model", "plugin")}
            for preset in self._presets.values()
            if (not limit_providers or preset["provider"] in limit_providers)
            and (not limit_models or preset["model"] in limit_models)
        ]
        # The names change no answer, so a model that has no preset here is no fault.
        chosen = itertools.islice(itertools.cycle(labels or [PLAIN.shown]), wanted)
        return [self._add(Profile(stake, shown=label)) for label in chosen]

    def _update(
        self,
        validator_address: object,
        stake: object,
        provider: object,
        model: object,
        config: object = None,
        plugin: object = None,
        plugin_config: object = None,
    ) -> Json:
        """Change what is given, and keep the rest, such as the mocks."""
        number, old = self._find_to_change(validator_address)
        fields = _model_fields(provider, model, config, plugin, plugin_config)
        changed = {
            name: value
            for name, value in fields.items()
            if value is not None and value != old.shown.get(name, {})
        }
        if changed:
            old = read_validator({**old.given, "provider": provider, "model": model, **changed})
        return self._put(number, dataclasses.replace(old, stake=params.amount(stake, "The stake")))

    def _delete(self, validator_address: object) -> object:
        number, _ = self._find_to_change(validator_address)
        self._state.journal.delete(self._state.validators, number)
        return validator_address

    def _delete_all(self) -> list[Json]:
        journal = self._state.journal
        journal.set(self._issued, "validators", self._issued.get("validators", 0))
        for number in reversed(list(self._state.validators)):
            journal.delete(self._state.validators, number)
        return []

    # Presets

    def _list_presets(self) -> list[Json]:
        available = {"is_available": True, "is_model_available": True}
        return [{"id": number, **preset, **available} for number, preset in self._presets.items()]

    def _add_preset(self, params: object) -> int:
        number = self._state.add(self._issued, "presets", 1) + 1
        self._state.journal.set(self._presets, number, _preset(params))
        return number

    def _update_preset(self, id: object, params: object) -> None:
        self._state.journal.set(self._presets, self._preset_number(id), _preset(params))

    def _delete_preset(self, id: object) -> None:
        self._state.journal.delete(self._presets, self._preset_number(id))

    def _reset_presets(self) -> None:
        for number in list(self._presets):
            self._delete_preset(number)
        for preset in _PRESETS:
            self._add_preset(preset)

    def _preset_number(self, given: object) -> int:
        if not isinstance(given, int) or given not in self._presets:
            raise InputError("No provider has that id. sim_getProvidersAndModels lists them.")
        return given


def _model_fields(*values: object) -> Json:
    """Name the values that describe a validator's model, given in the order of Studio's methods."""
    return dict(zip(_PRESET_FIELDS, values, strict=True))


def _described(profile: Profile) -> Json:
    return {"id": profile.id, "config": {}, **receipts.node_config(Seat(0, profile))}


def _preset(given: object) -> Json:
    if not isinstance(given, dict) or not given.keys() >= set(_PRESET_FIELDS):
        raise InputError(f"A provider must be an object with {', '.join(_PRESET_FIELDS)}.")
    preset = {name: given[name] for name in _PRESET_FIELDS}
    read_validator(preset)
    return preset
