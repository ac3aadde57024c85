"""Measures GenLayer Studio mode against its targets. Exits with 1 if one is missed."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from harness import report

from chainjig.core.run import Run
from gltest import create_account, get_contract_factory, get_validator_factory
from gltest.assertions import tx_execution_succeeded

HERE = Path(__file__).parent
FEW, MANY, TIMED = 100, 10_000, 300
CLIENTS, WRITES_EACH = 8, 50


@contextmanager
def using(run):
    """Makes the run the current one, and leaves it open for later."""
    run.__enter__()
    try:
        yield
    finally:
        cleanup = run.cleanup.pop_all()
        run.__exit__()
        run.cleanup.push(cleanup)


def write(call, **options):
    """Milliseconds."""
    start = time.perf_counter()
    assert tx_execution_succeeded(call().transact(**options))
    return 1000 * (time.perf_counter() - start)


def network_after(count):
    run = Run()
    with using(run):
        store = get_contract_factory("Store").deploy(args=[0])
        for number in range(count):
            write(lambda number=number: store.insert(args=[f"key {number}", number]))
    return run, store


def measure_writes():
    networks, times = [network_after(FEW), network_after(MANY)], ([], [])
    # In turns, so that both see the same machine.
    for number in range(TIMED):
        for (run, store), taken in zip(networks, times, strict=True):
            with using(run):
                taken.append(write(lambda s=store, n=number: s.insert(args=[f"new {n}", n])))
    few, many = map(statistics.median, times)
    return [
        report("A five-validator write", f"{few:.1f} ms", "at most 20 ms", few <= 20),
        report(
            f"The same after {MANY:,} transactions",
            f"{many:.1f} ms, {many / few:.2f} times",
            "at most 1.1 times",
            many <= 1.1 * few,
        ),
    ]


def measure_prompts():
    with using(Run()):
        oracle = get_contract_factory("Oracle").deploy()
        mocks = {"nondet_exec_prompt": {"rain": "yes"}}
        validators = get_validator_factory().batch_create_mock_validators(5, mocks)
        context = {"validators": [validator.to_dict() for validator in validators]}
        taken = statistics.median(
            write(lambda: oracle.ask(args=["Will it rain?"]), transaction_context=context)
            for _ in range(TIMED)
        )
    name = "A write in which each of five validators answers a prompt"
    return [report(name, f"{taken:.1f} ms", "at most 20 ms", taken <= 20)]


def client(url, address, name, start):
    with using(Run(rpc_url=url)):
        store = get_contract_factory("Store").build_contract(address, create_account())
        start.wait()
        for number in range(WRITES_EACH):
            write(lambda number=number: store.insert(args=[f"{name} {number}", number]))


def measure_clients():
    command = [Path(sys.executable).with_name("chainjig"), "studio", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url = server.stdout.readline().decode().strip()
            with using(Run(rpc_url=url)):
                store = get_contract_factory("Store").deploy(args=[0])
                start = multiprocessing.Barrier(CLIENTS + 1)
                clients = [
                    multiprocessing.Process(target=client, args=(url, store.address, n, start))
                    for n in range(CLIENTS)
                ]
                for process in clients:
                    process.start()
                start.wait(120)
                began = time.perf_counter()
                for process in clients:
                    process.join()
                seconds, kept = time.perf_counter() - began, store.size().call()
        finally:
            server.terminate()
    sent = CLIENTS * WRITES_EACH
    figure = f"{kept} of {sent} kept, {kept / seconds:.0f} a second"
    return [report(f"{CLIENTS} client processes at once, over HTTP", figure, "all", kept == sent)]


if __name__ == "__main__":
    os.chdir(HERE)
    sys.exit(not all([*measure_clients(), *measure_prompts(), *measure_writes()]))
