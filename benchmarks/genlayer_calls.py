"""Times calls inside one process, and prints the figures as JSON.

It uses only `gltest.direct`, so it runs on chainjig and on genlayer-test alike.
"""

import json
import random
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from gltest.direct import VMContext, create_address, deploy_contract

CONTRACT = Path(__file__).parent / "contracts" / "store.py"
ROUNDS = 5


@contextmanager
def deployed():
    vm = VMContext()
    vm.sender = create_address("alice")
    with vm.activate():
        yield vm, deploy_contract(CONTRACT, vm, 0)


def scalar_writes_per_second(count):
    with deployed() as (_, store):
        start = time.perf_counter()
        for number in range(1, count + 1):
            store.set(number)
        elapsed = time.perf_counter() - start
        assert store.get() == count
    return count / elapsed


def inserts_per_second(count):
    keys = [f"key {number}" for number in range(count)]
    random.Random(0).shuffle(keys)
    with deployed() as (_, store):
        start = time.perf_counter()
        for key in keys:
            store.insert(key, 1)
        elapsed = time.perf_counter() - start
        assert store.size() == count
    return count / elapsed


def snapshot_microseconds(entries, repeats):
    """A snapshot, an insert at the front of the map, and the revert."""
    with deployed() as (vm, store):
        for start in range(0, entries, 100):
            store.fill(start, 100)
        times = []
        for _ in range(repeats):
            start = time.perf_counter()
            snapshot = vm.snapshot()
            store.insert("a key before the others", 1)
            vm.revert(snapshot)
            times.append(time.perf_counter() - start)
        assert store.size() == entries
    return statistics.median(times) * 1e6


def main(calls, large, repeats):
    def median(measure, *args):
        return statistics.median(measure(*args) for _ in range(ROUNDS))

    # In turns, so that both sizes see the same machine.
    sizes = [[snapshot_microseconds(size, repeats) for size in (100, large)] for _ in range(ROUNDS)]
    small_times, large_times = zip(*sizes, strict=True)
    figures = {
        "writes": median(scalar_writes_per_second, calls),
        "inserts": median(inserts_per_second, calls),
        "snapshot_small": statistics.median(small_times),
        "snapshot_large": statistics.median(large_times),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
