"""Half a day of a launched validator's life: ten epochs of 360 blocks.

It needs Subtensor in CHAINJIG_TEST_RUNTIMES. With CHAINJIG_TEST_SDKS it also runs a validator on
SDK 9, which commits its weights and has them revealed.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from harness import report

from chainjig.bittensor import Subnet
from chainjig.substrate import Node

RUNTIMES, SDKS = os.environ.get("CHAINJIG_TEST_RUNTIMES"), os.environ.get("CHAINJIG_TEST_SDKS")
EPOCHS, TEMPO, TARGET = 10, 360, 30

ON_SDK_11 = """
import asyncio
import bittensor

async def main():
    wallet, last = bittensor.Wallet(), 0
    async with bittensor.Client("finney") as client:
        while True:
            if await client.block() - last > 100:
                call = bittensor.calls.SubtensorModule.set_weights(7, [2, 3], [1, 3], 0)
                result = await client.submit_call(call, wallet, signer="hotkey")
                print("weights set:", result.success)
                last = await client.block()
            await asyncio.sleep(60)

asyncio.run(main())
"""

ON_SDK_9 = """
import time
import bittensor

wallet, subtensor, last = bittensor.Wallet(), bittensor.Subtensor(), 0
while True:
    if subtensor.get_current_block() - last > 100:
        result = subtensor.set_weights(wallet, 7, [2, 3], [1.0, 3.0], wait_for_inclusion=True)
        print("weights set:", result[0])
        last = subtensor.get_current_block()
    time.sleep(60)
"""


def half_a_day(name, text, *, commit_reveal, python=None):
    with tempfile.TemporaryDirectory() as folder, Node(Path(RUNTIMES, "aura-dev.json")) as node:
        script = Path(folder, "validator.py")
        script.write_text(text)
        subnet = Subnet.create(node, miners=2, tempo=TEMPO, netuid=7, commit_reveal=commit_reveal)
        start = time.perf_counter()
        validator = subnet.launch(subnet.validators[0], script, python=python)
        launched = time.perf_counter() - start
        subnet.run_epochs(EPOCHS)
        seconds = time.perf_counter() - start
        assert validator.output.count("weights set: True") >= 3 * EPOCHS, validator.output
        assert "weights set: False" not in validator.output
        assert [round(4 * miner.incentive) for miner in subnet.miners] == [1, 3]
    figure = f"{seconds:.1f} s, of which {launched:.1f} s to launch it"
    return report(
        f"ten epochs of 360 blocks, {name}", figure, f"under {TARGET} s", seconds < TARGET
    )


if __name__ == "__main__":
    if not RUNTIMES:
        print("Skipped, as CHAINJIG_TEST_RUNTIMES is not set.")
        sys.exit()
    results = [half_a_day("asyncio on SDK 11", ON_SDK_11, commit_reveal=False)]
    if SDKS:
        python = Path(SDKS, "sdk9/bin/python")
        name = "commit-reveal on SDK 9"
        results.append(half_a_day(name, ON_SDK_9, commit_reveal=True, python=python))
    sys.exit(not all(results))
