"""A miner that says how many primes there are below a number. A lazy one only estimates it."""

import argparse
import math
from http.server import BaseHTTPRequestHandler, HTTPServer

import bittensor


def count_primes(limit):
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(2, limit))


def estimate_primes(limit):
    return round(limit / math.log(limit))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--netuid", type=int, required=True)
    parser.add_argument("--network", default="finney")
    parser.add_argument("--host", default="127.0.0.1", help="where validators can reach it")
    parser.add_argument("--lazy", action="store_true")
    options = parser.parse_args()
    answer = estimate_primes if options.lazy else count_primes

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"%d" % answer(int(self.path[1:])))

    with HTTPServer((options.host, 0), Handler) as server:
        # Validators find the miner by the address that it commits to the chain.
        address = f"{options.host}:{server.server_port}".encode()
        info = {"fields": [{f"Raw{len(address)}": address}]}
        call = bittensor.calls.Commitments.set_commitment(options.netuid, info)
        with bittensor.Subtensor(options.network) as chain:
            result = chain.submit_call(call, bittensor.Wallet(), signer="hotkey")
        if not result.success:
            raise SystemExit(f"The chain refused the address: {result.message}")
        while True:
            server.handle_request()


if __name__ == "__main__":
    main()
