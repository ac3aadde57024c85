"""The first state of a chain, from a chain spec or from the runtime's own builder."""

import functools
import json
import re
from collections.abc import Mapping
from typing import Any

from chainjig.core.errors import InputError, shorten
from chainjig.substrate.authoring.development import development_patch
from chainjig.substrate.errors import RuntimeCallError
from chainjig.substrate.runtime.runtime import Runtime
from chainjig.substrate.scale.values import unknown
from chainjig.substrate.scale.wire import Reader, from_hex, optional, sized
from chainjig.substrate.sources import Source, naming
from chainjig.substrate.state.overlay import Overlay
from chainjig.substrate.state.state import CODE, Child, State

_DEV_PRESETS = ("development", "local_testnet")
_TOO_OLD = "this runtime is too old to build its own genesis. Use a raw chain spec, or fork a node"


def genesis_state(source: Source, preset: str | None, patch: Mapping[str, Any] | None) -> State:
    if not isinstance(patch, Mapping | None) or not isinstance(preset, str | None):
        raise InputError("A preset is a name, and a patch a dict like the genesis config's JSON.")
    try:
        return _genesis_state(source, preset, json.dumps(patch or {}))
    except TypeError as error:
        raise InputError(f"A patch must be JSON: {error}.") from None


@functools.lru_cache(maxsize=8)
def _genesis_state(source: Source, preset: str | None, patch_text: str) -> State:
    runtime, patch = source.runtime, json.loads(patch_text)
    genesis = source.spec["genesis"] if source.spec else None
    with naming(source.name):
        if genesis is not None and (preset is not None or (patch and "raw" in genesis)):
            raise InputError(
                "a chain spec takes no preset, and a raw one no patch. Use `seed` on the node"
            )
        if genesis is not None and "raw" in genesis:
            return _from_raw(genesis["raw"], runtime.version.state_version)
        return _build(runtime, _merge(_config(runtime, genesis, preset), patch))


def _from_raw(raw: dict[str, Any], version: int) -> State:
    def table(entries: Any) -> Any:
        if not isinstance(entries, dict):
            raise InputError(f"its raw genesis has {shorten(repr(entries), 60)} for a table")
        return entries.items()

    def unhex(entries: Any) -> dict[bytes, bytes | None]:
        return {from_hex(key): from_hex(value) for key, value in table(entries)}

    changes: dict[Child, dict[bytes, bytes | None]] = {None: unhex(raw["top"])}
    for name, entries in table(raw.get("childrenDefault") or {}):
        changes[from_hex(name)] = unhex(entries)
    return State().updated(changes, version)


def _config(runtime: Runtime, genesis: Any, preset: str | None) -> Any:
    match genesis:
        case {"runtimeGenesis": {"config": config}}:
            return config
        case {"runtimeGenesis": {"patch": patch}}:
            return _merge(_preset(runtime, None), patch)
        case {"runtime": {"system": dict(system)} as config}:
            return config | {"system": {k: v for k, v in system.items() if k != "code"}}
    defaults, names = _preset(runtime, None), _preset_names(runtime)
    if preset is not None:
        if preset not in names:
            raise InputError(unknown("it has no preset", preset, names))
        return _merge(defaults, _preset(runtime, preset))
    if name := next((name for name in _DEV_PRESETS if name in names), None):
        config = _merge(defaults, _preset(runtime, name))
        # Asset Hub's preset would make over 100,000 keys for stakers that few tests want.
        has_stakers = "devStakers" in (config.get("staking") or {})
        return _merge(config, {"staking": {"devStakers": None}}) if has_stakers else config
    return _merge(defaults, development_patch(defaults, runtime.metadata))


def _preset_names(runtime: Runtime) -> list[str]:
    if "GenesisBuilder_preset_names" not in runtime.exports:
        return []
    reader = Reader(runtime.call("GenesisBuilder_preset_names"))
    return list(reader.many(reader.text))


def _preset(runtime: Runtime, name: str | None) -> Any:
    """With no name, each pallet's defaults."""
    if "GenesisBuilder_get_preset" in runtime.exports:
        wanted = optional(None if name is None else sized(name.encode()))
        reader = Reader(runtime.call("GenesisBuilder_get_preset", wanted))
        return json.loads(reader.maybe(reader.sized) or "{}")
    if "GenesisBuilder_create_default_config" in runtime.exports:
        return json.loads(Reader(runtime.call("GenesisBuilder_create_default_config")).sized())
    raise InputError(_TOO_OLD)


def _merge(config: Any, patch: Any) -> Any:
    """As sc-chain-spec merges them: objects by their keys, and anything else whole."""
    if not (isinstance(config, dict) and isinstance(patch, dict)):
        return patch
    return config | {key: _merge(config.get(key), value) for key, value in patch.items()}


def _build(runtime: Runtime, config: Any) -> State:
    overlay, name = Overlay(State()), "GenesisBuilder_build_state"
    name = name if name in runtime.exports else "GenesisBuilder_build_config"
    if name not in runtime.exports:
        raise InputError(_TOO_OLD)
    text = json.dumps(config)
    try:
        # Presets with many stakers take long.
        result = runtime.call(name, sized(text.encode()), overlay, time_limit=300)
    except RuntimeCallError as error:
        raise InputError(f"the runtime refuses its genesis config. {error}") from None
    if (reader := Reader(result)).flag():
        # Its position is in the merged config, which the user never sees.
        words, _, column = reader.text().partition(" at line 1 column ")
        end = int(re.sub(r"\D.*", "", column, flags=re.DOTALL) or 0)
        where = f", at the end of `{text[max(end - 80, 0) : end]}`" if end else ""
        raise InputError(f"the runtime refuses its genesis config: {shorten(words, 600)}{where}")
    overlay.top.set(CODE, runtime.code)
    return overlay.settle(runtime.version.state_version)
