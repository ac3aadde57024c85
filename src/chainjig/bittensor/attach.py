"""Ties the bittensor SDK to an open node: its named networks, and the pulses for its reveals."""

import functools
import hashlib
from collections.abc import Iterator, Sequence

from chainjig.bittensor.redirect import RECORDED_SIGNATURE, redirect
from chainjig.substrate.nodes.backend import Backend
from chainjig.substrate.nodes.harness import NodeHarness
from chainjig.substrate.scale.values import Call, as_call


def attach(harness: NodeHarness) -> None:
    """Lead the SDK to this node until the node closes. A second call does nothing."""
    backend = harness.backend
    if backend.on_extrinsics is None:
        backend.on_extrinsics = functools.partial(_publish_pulses, backend)
        harness.closing.callback(setattr, backend, "on_extrinsics", None)
        harness.closing.callback(redirect(harness.url))


def _publish_pulses(backend: Backend[object], extrinsics: Sequence[bytes]) -> None:
    """Store a pulse for each round that these commit weights to, as an offchain worker would.

    It is always the recorded one, to which a redirected SDK encrypts. Only `write_pulse` checks
    that a pulse is its round's.
    """
    metadata = backend.metadata
    if not metadata.has_storage("Drand", "Pulses"):
        return
    pulses, changes = metadata.storage("Drand", "Pulses"), {}
    randomness = hashlib.sha256(RECORDED_SIGNATURE).digest()
    for extrinsic in extrinsics:
        for number in _reveal_rounds(as_call(metadata.extrinsics.decode(extrinsic).call)):
            pulse = {"round": number, "randomness": randomness, "signature": RECORDED_SIGNATURE}
            changes[pulses.key([number])] = pulses.encode(pulse)
    if changes:
        backend.history.replace_state(backend.changed(changes))


def _reveal_rounds(value: object) -> Iterator[int]:
    """Find the reveal rounds in a call, and in those that it carries for a batch or a proxy."""
    if isinstance(value, Call):
        if value.module == "SubtensorModule" and "reveal_round" in value.params:
            yield value.params["reveal_round"]
        value = list(value.params.values())
    if isinstance(value, list):
        for part in value:
            yield from _reveal_rounds(part)
