"""A subnet's weights and incentives at each epoch, as charts for the report."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from chainjig.bittensor.neuron import U16_MAX
from chainjig.bittensor.steps import PALLET
from chainjig.core.trace import Chart
from chainjig.substrate.nodes.backend import Backend
from chainjig.substrate.state.blocks import Block
from chainjig.substrate.state.state import State

_MOST_EPOCHS, _MOST_LINES, _MOST_VALIDATORS = 200, 8, 4


class EpochLog:
    """The states that a subnet's epochs left, which are read only for a chart."""

    def __init__(self, backend: Backend[float], netuid: int) -> None:
        self._backend, self._netuid = backend, netuid
        self._epochs: deque[tuple[Block, State]] = deque(maxlen=_MOST_EPOCHS)

    def _query(self, state: State, item: str, *keys: int) -> Any:
        storage = self._backend.metadata_of(state).storage(PALLET, item)
        return storage.decode(state.get(storage.key([self._netuid, *keys])))

    def see(self, block: Block, state: State) -> None:
        """Keep a new block's state if an epoch ran in it."""
        if not self._query(state, "BlocksSinceLastStep") and self._query(state, "Incentive"):
            self._epochs.append((block, state))

    def charts(self) -> Iterator[Chart]:
        """Give the incentives, and the weights of the first validators that have set any."""
        # Earlier tests, and what this one reverted, left blocks that are not in the chain.
        epochs = [pair for pair in self._epochs.copy() if self._is_in_chain(pair[0])]
        numbers, states = [block.number for block, _ in epochs], [state for _, state in epochs]
        name = f"Subnet {self._netuid}"
        incentives = [
            {uid: share / U16_MAX for uid, share in enumerate(self._query(state, "Incentive"))}
            for state in states
        ]
        if not any(any(shares.values()) for shares in incentives):
            return
        yield _chart(f"{name}: incentives", numbers, incentives)
        uids = range(len(incentives[-1]))
        setters = [uid for uid in uids if self._query(states[-1], "Weights", uid)]
        for uid in setters[:_MOST_VALIDATORS]:
            weights = [_shares(dict(self._query(state, "Weights", uid))) for state in states]
            yield _chart(f"{name}: the weights that uid {uid} set", numbers, weights)

    def _is_in_chain(self, block: Block) -> bool:
        return self._backend.history.find(block.number) is block


def _shares(weights: Mapping[int, int]) -> dict[int, float]:
    total = sum(weights.values()) or 1
    return {uid: weight / total for uid, weight in weights.items()}


def _chart(title: str, blocks: list[int], epochs: Sequence[Mapping[int, float]]) -> Chart:
    """Give a line to each of the uids whose shares were largest."""
    peaks: dict[int, float] = {}
    for shares in epochs:
        for uid, share in shares.items():
            if share > peaks.get(uid, 0):
                peaks[uid] = share
    chosen = sorted(sorted(peaks, key=peaks.__getitem__, reverse=True)[:_MOST_LINES])
    if len(peaks) > len(chosen):
        title += f", for the largest {len(chosen)} of {len(peaks)}"
    lines = {f"uid {uid}": [shares.get(uid) for shares in epochs] for uid in chosen}
    return Chart(title, "block", blocks, lines)
