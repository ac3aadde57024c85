"""The validator and the miners run as they do on mainnet, on a clock that skips their sleep."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from chainjig.bittensor import Subnet

pytestmark = pytest.mark.skipif(
    not find_spec("bittensor"), reason="needs: pip install 'bittensor>=11.3,<12'"
)

NEURONS = Path(__file__).parent.parent / "neurons"


@pytest.fixture
def subnet(substrate_node):
    """Commit-reveal is on. Mainnet's tempo is 360, and a test of it has ten times the blocks."""
    return Subnet.create(substrate_node, miners=2, tempo=36, netuid=7)


def test_the_better_miner_earns_more(subnet):
    careful, lazy = subnet.miners
    subnet.launch(careful, NEURONS / "miner.py", "--netuid", "7")
    subnet.launch(lazy, NEURONS / "miner.py", "--netuid", "7", "--lazy")
    validator = subnet.launch(subnet.validators[0], NEURONS / "validator.py", "--netuid", "7")

    subnet.run_epochs(3)

    assert "refused" not in validator.output
    assert careful.incentive > lazy.incentive > 0


def test_a_miner_that_goes_offline_stops_earning(subnet):
    steady, flaky = subnet.miners
    subnet.launch(steady, NEURONS / "miner.py", "--netuid", "7")
    miner = subnet.launch(flaky, NEURONS / "miner.py", "--netuid", "7")
    subnet.launch(subnet.validators[0], NEURONS / "validator.py", "--netuid", "7")
    subnet.run_epochs(3)
    assert flaky.emission > 0

    miner.stop()
    # The weights that were already committed still pay it for one epoch.
    subnet.run_epochs(2)

    assert steady.emission > flaky.emission == 0
