"""What a launched program needs in order to be a neuron."""

import os
from collections.abc import Mapping
from pathlib import Path

from chainjig.bittensor import redirect
from chainjig.bittensor.neuron import Neuron
from chainjig.core.errors import InputError, shown
from chainjig.substrate.nodes.harness import NodeHarness
from chainjig.substrate.nodes.launch.program import Launch, Program, StrPath

#: In a developer's shell, these variables may name real wallets and endpoints.
_SDK_VARIABLES = "BT_", "BTCLI_", "BITTENSOR_"


def launch(
    harness: NodeHarness,
    neuron: Neuron,
    command: tuple[StrPath, ...],
    python: StrPath | None,
    env: Mapping[str, StrPath | None],
) -> Program:
    """Start a program with the neuron's wallet, and with its SDK led to this node."""
    if not isinstance(neuron, Neuron):
        raise InputError(
            f"launch takes a neuron first, such as subnet.miners[0], and not {shown(neuron)}."
        )
    uid = neuron.subnet.query("Uids", neuron.hotkey)
    unset = dict.fromkeys(name for name in os.environ if name.startswith(_SDK_VARIABLES))
    plan = Launch(
        command,
        python,
        {**unset, **env},
        owner="not registered" if uid is None else f"uid {uid}",
        fill_home=lambda home: neuron.write_wallet(home / ".bittensor/wallets"),
        preload=Path(redirect.__file__),
        # An axon refuses an old nonce, and a dendrite in the test's process is on real time.
        real_nonces_in="bittensor",
    )
    return harness.launch(plan)
