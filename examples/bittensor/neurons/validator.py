"""A validator that questions the miners in each epoch, and weighs them by their answers.

It commits the hash of its weights in one epoch, and reveals them in the next.
"""

import argparse
import hashlib
import http.client
import math
import random
import secrets
import struct
import time

import bittensor
from bittensor import calls, storage

BLOCK_SECONDS = 12
VERSION_KEY = 0


def score(address):
    """Gives 1 for the right answer, less for a near one, and 0 for none."""
    limit = random.randrange(1000, 2000)
    truth = sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(2, limit))
    try:
        connection = http.client.HTTPConnection(address, timeout=5)
        connection.request("GET", f"/{limit}")
        return 1 / (1 + abs(int(connection.getresponse().read(20)) - truth))
    except (OSError, ValueError, http.client.HTTPException):
        return 0


def weigh_miners(chain, netuid):
    """Gives a weight, of 65,535 at most, for the uid of each miner that answers."""
    scores = {}
    for hotkey, commitment in chain.query_map(storage.Commitments.CommitmentOf, [netuid]):
        uid = chain.query(storage.SubtensorModule.Uids, [netuid, hotkey])
        if uid is not None:
            scores[uid] = score(address_in(commitment))
    best = max(scores.values(), default=0)
    return {uid: round(65535 * own / best) for uid, own in scores.items() if own}


def address_in(commitment):
    """Gives the text of a commitment's first field. A miner may have put anything there."""
    try:
        (data,) = commitment["info"]["fields"][0].values()
        return bytes.fromhex(data.removeprefix("0x")).decode()
    except (AttributeError, LookupError, ValueError):
        return ""


def commit_hash(hotkey, netuid, uids, values, salt):
    """Hashes weights as the chain will at their reveal."""
    data = bytes(hotkey.public_key) + struct.pack("<H", netuid)
    for numbers in uids, values, salt:
        count = len(numbers)
        data += struct.pack("<B", count << 2) if count < 64 else struct.pack("<H", count << 2 | 1)
        data += struct.pack(f"<{count}H", *numbers)
    return hashlib.blake2b(data + struct.pack("<Q", VERSION_KEY), digest_size=32).digest()


def sleep_until_the_next_epoch(chain, netuid):
    tempo = chain.query(storage.SubtensorModule.Tempo, [netuid])
    elapsed = chain.query(storage.SubtensorModule.BlocksSinceLastStep, [netuid])
    time.sleep((tempo - elapsed + 1) * BLOCK_SECONDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--netuid", type=int, required=True)
    parser.add_argument("--network", default="finney")
    options = parser.parse_args()
    netuid, wallet, chain = options.netuid, bittensor.Wallet(), bittensor.Subtensor(options.network)

    def send(action, call):
        result = chain.submit_call(call, wallet, signer="hotkey")
        print(f"{action}: {'ok' if result.success else f'refused: {result.message}'}")

    reveal = None
    while True:
        sleep_until_the_next_epoch(chain, netuid)
        if reveal:
            send("reveal", reveal)
            reveal = None
        if weights := weigh_miners(chain, netuid):
            uids, values = list(weights), list(weights.values())
            salt = [secrets.randbits(16) for _ in range(8)]
            digest = commit_hash(wallet.hotkey, netuid, uids, values, salt)
            send("commit", calls.SubtensorModule.commit_weights(netuid, digest))
            reveal = calls.SubtensorModule.reveal_weights(netuid, uids, values, salt, VERSION_KEY)


if __name__ == "__main__":
    main()
