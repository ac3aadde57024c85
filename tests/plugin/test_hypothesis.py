"""Hypothesis's `@given` with each chain's fixtures."""

import pytest

OPENING = """
import pytest
from hypothesis import given, settings, strategies as st

few = settings(max_examples=8, database=None)
amounts = st.integers(1, 10**6)
"""


@pytest.fixture
def run(own_cache, pytester, request):
    root = request.config.rootpath
    pytester.makepyprojecttoml('[tool.chainjig.substrate]\nruntime = "sample"\nmetadata = "sample"')

    def run(text):
        paths = f"LEDGER = {str(root / 'benchmarks/planted/contracts/ledger')!r}\n"
        pytester.makepyfile(test_it=OPENING + paths + text)
        return pytester.runpytest_subprocess("-W", "error")

    return run


def test_each_example_starts_from_what_the_fixtures_left(run):
    text = """
@pytest.fixture
def token(direct_deploy):
    token = direct_deploy(LEDGER + ".py")
    token.mint(token.address, 5)
    return token

@few
@given(amount=amounts)
@pytest.mark.parametrize("again", [0, 1])
def test_genlayer(token, direct_vm, direct_bob, again, amount):
    assert not direct_vm.strict_mocks
    token.mint(token.address, amount)
    assert token.total() == 5 + amount
    direct_vm.sender, direct_vm.strict_mocks = direct_bob, True

def deployed(ton):
    owner = ton.treasury("owner")
    return owner, ton.deploy(LEDGER + ".tolk", {"owner": owner, "balances": {}})

class TestInAClass:
    @few
    @given(amounts)
    @pytest.mark.parametrize("cached", [False, True])
    def test_ton(self, ton, cached, amount):
        owner, token = ton.load_fixture(deployed) if cached else deployed(ton)
        owner.send(token, token.messages.Mint(to=owner, amount=amount))
        assert token.storage.supply == amount

@few
@given(amounts)
def test_nodes(substrate_node, substrate_url, fake_node, amount):
    for node in substrate_node, fake_node:
        assert (node.head.number, node.balance("//Poor")) == (0, 0)
        node.set_balance("//Poor", amount)
        node.advance()

@few
@given(amounts)
def test_the_fake(fake_substrate, amount):
    read = lambda: fake_substrate._table("Balances", "TotalIssuance").read([], None)
    assert (read(), fake_substrate.token_symbols) == (0, {})
    fake_substrate.seed("Balances", "TotalIssuance", [], amount)
    fake_substrate.token_symbols[1] = "X"
    assert read() == amount
"""
    run(text).assert_outcomes(passed=6)


def test_the_embedded_studio_network_is_restored(run):
    pytest.importorskip("genlayer_py")
    text = """
balances = set()

@few
@given(amounts)
def test_studio(accounts, gl_client, amount):
    address = accounts[1].address
    balances.add(gl_client.get_balance(address))
    gl_client.provider.make_request("sim_fundAccount", [address, amount])
    assert balances == {gl_client.get_balance(address) - amount}
"""
    run(text).assert_outcomes(passed=1)


def test_a_failure_shrinks_and_shows_only_its_own_calls(run):
    text = """
@given(amounts)
def test_it(direct_deploy, amount):
    token = direct_deploy(LEDGER + ".py")
    token.mint(token.address, amount)
    assert token.total() < 1000
"""
    lines = ["*- GenLayer calls -*", "*deploy Ledger()*", "*mint(Ledger, 1000)*", "*= 1000", "*= *"]
    run(text).stdout.fnmatch_lines(lines, consecutive=True)


def test_other_fixtures_keep_their_health_check(run):
    text = """
@given(amounts)
def test_it(direct_vm, tmp_path, amount): pass
"""
    run(text).stdout.fnmatch_lines(["*FailedHealthCheck*function-scoped fixture*"])
