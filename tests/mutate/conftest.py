from textwrap import dedent
from types import SimpleNamespace

import pytest

# pytester unloads what a run imports, and each run would then import these again.
import chainjig.genlayer.compat.vm
import chainjig.genlayer.vm.mutation
import chainjig.plugin.mutate_session
import chainjig.report.terminal
import chainjig.ton.coverage.tracer
import chainjig.ton.sandbox.chain
import chainjig.ton.sandbox.watched  # noqa: F401
from chainjig.plugin.results import gatherer

VAULT = """
class Vault(gl.Contract):
    owner: Address
    total: u256

    def __init__(self):
        self.owner = gl.message.sender_address

    @gl.public.write
    def add(self, amount: int) -> int:
        self.total += amount
        return self.total

    @gl.public.write
    def reset(self):
        if gl.message.sender_address != self.owner:
            raise gl.vm.UserError("not the owner")
        self.total = 0

    @gl.public.view
    def get(self) -> int:
        return self.total
"""


@pytest.fixture
def write(pytester):
    def write(name, text):
        path = pytester.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).lstrip("\n"))
        return path

    write("pytest.ini", "[pytest]\n")
    return write


@pytest.fixture
def vault(write, source):
    """`add` is on line 12, and the check of the sender on line 17."""
    return write("contracts/vault.py", source(VAULT))


@pytest.fixture
def mutate(pytester, write):
    """Runs `--mutate` on a test file with this text. `statuses` go by line and operator."""

    def mutate(tests=None, *options):
        if tests is not None:
            write("tests/test_it.py", tests)
        found = []

        class Reader:
            def pytest_terminal_summary(self, config):
                found.append(gatherer(config).results)

        result = pytester.runpytest_inprocess(
            "--mutate",
            "-p",
            "no:cacheprovider",
            *options,
            plugins=[Reader()],
            no_reraise_ctrlc=True,
        )
        mutants = found[0].mutants if found else []
        return SimpleNamespace(
            mutants=mutants,
            summary=found[0].mutation if found else None,
            statuses={(mutant.line, mutant.operator): mutant.status for mutant in mutants},
            text=result.stdout.str() + result.stderr.str(),
            exit=result.ret,
        )

    return mutate
