"""Keeps the bittensor SDK, version 9, 10 or 11, on a test's node and off the internet.

It changes the SDK's modules in memory, now or when they are imported, and never their files.
A launched program loads this file by its path, in an environment that may lack chainjig, so it
imports the standard library only.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import inspect
import os
import struct
import sys
import threading
from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from importlib.abc import Loader

#: The chain refuses an axon on 127.0.0.1, and takes this other address of the same machine.
EXTERNAL_IP = "127.0.0.2"
#: Commits are encrypted to this round of drand's quicknet, whose public signature follows.
RECORDED_ROUND = 1000
RECORDED_SIGNATURE = bytes.fromhex(
    "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b1957"
    "6350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39"
)
_SECONDS_PER_ROUND = 3

Url = Callable[[], str]

_lock = threading.RLock()
#: The redirections that have not ended. The last one holds.
_urls: list[Url] = []
_changes = ExitStack()


def redirect(url: Url) -> Callable[[], None]:
    """Send the SDK's named networks to `url()`, and give a function that ends that.

    `url` is not called until there is an SDK to tell, as it may start a server.
    """

    def end() -> None:
        with _lock:
            _urls.remove(url)
            _refresh()

    with _lock:
        _urls.append(url)
        _refresh()
    return end


def _refresh() -> None:
    _changes.close()
    if _urls:
        finder = _Finder()
        sys.meta_path.insert(0, finder)
        _changes.callback(_remove_finder, finder)
        for name, patch in _PATCHES.items():
            if module := sys.modules.get(name):
                patch(module, _urls[-1])


def _remove_finder(finder: _Finder) -> None:
    sys.meta_path[:] = [other for other in sys.meta_path if other is not finder]


class _Finder:
    """An import hook that patches each SDK module before another takes names from it."""

    def __init__(self) -> None:
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _PATCHES or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        with _lock:
            if _urls:
                _PATCHES[module.__name__](module, _urls[-1])


def _set(owner: object, name: str, value: object) -> None:
    """Change an attribute until the redirection ends. Not every SDK has every one."""
    if hasattr(owner, name):
        _changes.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)


def _replace(module: ModuleType, name: str, stand_in: Callable[..., object]) -> None:
    """Have a function call `stand_in(original, ...)` whenever the SDK is redirected.

    The wrapper stays, as modules that are imported later keep it by name.
    """
    original = getattr(module, name, None)
    if original is None or hasattr(original, "is_redirected"):
        return

    @functools.wraps(original)
    def wrapper(*args: object, **kwargs: object) -> object:
        return stand_in(original, *args, **kwargs) if _urls else original(*args, **kwargs)

    wrapper.is_redirected = True  # type: ignore[attr-defined]
    for other in list(sys.modules.values()):
        # A module of another class may be a lazy one, which a look would load.
        if type(other) is ModuleType and vars(other).get(name) is original:
            setattr(other, name, wrapper)


class _Computed(UserDict[str, object]):
    """A table of networks whose own values are changed as they are read. A program may add more."""

    def __init__(self, table: Mapping[str, object], change: Callable[[Any], object]) -> None:
        super().__init__(table)
        self._table, self._change = table, change

    def __getitem__(self, name: str) -> object:
        value = self.data[name]
        return self._change(value) if value is self._table.get(name) else value


def _settings_before_11(settings: ModuleType, url: Url) -> None:
    address = url()
    _changes.callback(settings.NETWORK_MAP.update, dict(settings.NETWORK_MAP))
    settings.NETWORK_MAP.update(dict.fromkeys(settings.NETWORK_MAP, address))
    # An endpoint that the environment gives is one that the user spelt out.
    if settings.DEFAULTS.subtensor.chain_endpoint == getattr(settings, "DEFAULT_ENDPOINT", None):
        _set(settings.DEFAULTS.subtensor, "chain_endpoint", address)
    for name in dir(settings):
        if name.endswith("_ENTRYPOINT") or name == "DEFAULT_ENDPOINT":
            _set(settings, name, address)


def _utils_before_11(utils: ModuleType, url: Url) -> None:
    def resolve(original: Callable[[str | None], tuple[str, str]], network: str | None) -> object:
        name, endpoint = original(network)
        # The SDK swaps a URL that it knows for its own constant, which now leads to the node.
        return (name, network) if network and "://" in network else (name, endpoint)

    _replace(utils, "determine_chain_endpoint_and_network", resolve)


def _networking_before_11(networking: ModuleType, url: Url) -> None:
    _replace(networking, "get_external_ip", lambda original: EXTERNAL_IP)


def _synapse_before_11(synapse: ModuleType, url: Url) -> None:
    """Have the SDK work out each class's required fields once, with the same result.

    It builds the class's JSON schema for every field of every message, which is most of what a
    validator's step costs.
    """
    if (original := getattr(synapse.Synapse, "get_required_fields", None)) is None:
        return
    by_class: dict[type, list[str]] = {}

    def required_fields(message: object) -> list[str]:
        if type(message) not in by_class:
            by_class[type(message)] = original(message)
        return list(by_class[type(message)])

    _set(synapse.Synapse, "get_required_fields", required_fields)


def _settings_of_11(settings: ModuleType, url: Url) -> None:
    _set(settings, "NETWORKS", _Computed(settings.NETWORKS, lambda public: url()))
    _set(settings, "FALLBACK_ENDPOINTS", {})
    _set(settings, "ARCHIVE_ENDPOINTS", {})


def _evm_networks_of_11(networks: ModuleType, url: Url) -> None:
    def on_the_node(network: Any) -> object:
        return dataclasses.replace(network, rpc_url="http" + url().removeprefix("ws"))

    _set(networks, "EVM_NETWORKS", _Computed(networks.EVM_NETWORKS, on_the_node))


def _config_of_11(config: ModuleType, url: Url) -> None:
    # The SDK caches symbols by the network's name, and must not keep a test's as mainnet's.
    _set(config, "DEFAULT_TOKEN_SYMBOLS_PATH", Path(os.devnull, "symbols.json"))


def _timelock(library: ModuleType, url: Url) -> None:
    def commit(
        original: Callable[..., tuple[bytes, int]], *args: object, **kwargs: object
    ) -> object:
        # The SDK's own function still checks the arguments and chooses the round.
        _, reveal_round = original(*args, **kwargs)
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        # This is `WeightsTlockPayload` in Subtensor's reveal_commits.rs, or the legacy one.
        payload = _vector("B", bytes(given["hotkey"])) if "hotkey" in given else b""
        payload += _vector("H", given["uids"]) + _vector("H", given["weights"])
        return encrypt(library, payload + struct.pack("<Q", given["version_key"])), reveal_round

    _replace(library, "get_encrypted_commit", commit)
    _replace(library, "get_encrypted_commit_v2", commit)


def encrypt(library: ModuleType, payload: bytes) -> bytes:
    """Encrypt to the recorded round. A runtime decrypts with whichever pulse it holds."""
    if hasattr(library, "encrypt_at_round"):
        boxed, _ = library.encrypt_at_round(payload, RECORDED_ROUND)
    else:
        # Older libraries take only a delay from the system's clock, which may be negative.
        delay, (boxed, reached) = 0.0, library.encrypt(payload, 1, 0.0)
        while reached != RECORDED_ROUND:
            delay += (RECORDED_ROUND - reached) * _SECONDS_PER_ROUND
            boxed, reached = library.encrypt(payload, 1, delay)
    # The library puts a compact length before the ciphertext, and the round after it.
    return bytes(boxed[1 << (boxed[0] & 3) : -8])


def _vector(code: str, numbers: Sequence[int]) -> bytes:
    """Encode a `Vec` in SCALE. A subnet has fewer than 2**14 neurons."""
    count = len(numbers)
    length = struct.pack("<B", count << 2) if count < 64 else struct.pack("<H", count << 2 | 1)
    return length + struct.pack(f"<{count}{code}", *numbers)


_PATCHES: dict[str, Callable[[ModuleType, Url], None]] = {
    "bittensor.core.settings": _settings_before_11,
    "bittensor.utils": _utils_before_11,
    "bittensor.utils.networking": _networking_before_11,
    "bittensor.core.synapse": _synapse_before_11,
    "bittensor_drand": _timelock,
    "bittensor.settings": _settings_of_11,
    "bittensor.evm.networks": _evm_networks_of_11,
    "bittensor.config": _config_of_11,
    "bittensor_core": _timelock,
}
