"""What genlayer-test's manual shows of direct mode."""

import hashlib

import pytest

from chainjig.genlayer import PicklingError, UnusedMockError

STORAGE = """
    class Storage(gl.Contract):
        storage: str

        def __init__(self, initial_storage: str):
            self.storage = initial_storage

        @gl.public.view
        def get_storage(self) -> str:
            return self.storage

        @gl.public.write
        def update_storage(self, new_storage: str) -> None:
            self.storage = new_storage
"""
WHO = "return gl.message.sender_address.as_bytes"
ORACLE = """
    def fetch():
        page = gl.nondet.web.get("https://api.example.com/price").body.decode()
        return gl.nondet.exec_prompt(f"analyze {page}")
    return gl.vm.run_nondet(fetch, lambda leader: leader.calldata == fetch())
"""


@pytest.mark.parametrize("path", ["contracts/Storage.py", "Storage.py"])
def test_quick_start(project, source, direct_deploy, path):
    project("contracts/Storage.py", source(STORAGE))
    storage = direct_deploy(path, "initial")
    assert storage.get_storage() == "initial"
    storage.update_storage("updated")
    assert storage.get_storage() == "updated"


def test_constructor_keywords_and_sdk_version(deploy):
    assert deploy(STORAGE, initial_storage="x", sdk_version="v0.2.16").get_storage() == "x"


def test_address_fixtures(direct_alice, direct_bob, direct_charlie, direct_owner, direct_accounts):
    seeds = ["alice", "bob", "charlie", "default_sender", *(f"test_address_{i}" for i in range(10))]
    fixtures = [direct_alice, direct_bob, direct_charlie, direct_owner, *direct_accounts]
    assert fixtures == [hashlib.sha256(seed.encode()).digest()[:20] for seed in seeds]


def test_sender_and_prank(contract, direct_vm, direct_owner, direct_alice, direct_bob):
    c = contract(WHO)
    assert c.run() == direct_owner
    direct_vm.sender = direct_alice
    with direct_vm.prank(direct_bob):
        assert c.run() == direct_vm.sender == direct_bob
    assert c.run() == direct_vm.sender == direct_alice


def test_snapshot(deploy, direct_vm):
    storage = deploy(STORAGE, "before")
    snap_id = direct_vm.snapshot()
    storage.update_storage("after")
    direct_vm.revert(snap_id)
    assert storage.get_storage() == "before"


def test_expect_revert(contract, direct_vm):
    c = contract("if arg > 10: raise gl.vm.UserError('Insufficient balance')")
    with direct_vm.expect_revert("Insufficient balance"):
        c.run(1000000)
    with pytest.raises(AssertionError, match="succeeded"), direct_vm.expect_revert("Insufficient"):
        c.run(1)


def test_mocks_and_run_validator(contract, direct_vm):
    c = contract(ORACLE)
    direct_vm.mock_web(r"api\.example\.com", {"status": 200, "body": "{}"})
    direct_vm.mock_llm(r"analyze.*", "positive sentiment")
    assert c.run() == "positive sentiment"
    direct_vm.clear_mocks()
    direct_vm.mock_web(r"api\.example\.com", {"status": 200, "body": "{}"})
    direct_vm.mock_llm(r".*", "different result")
    assert direct_vm.run_validator() is False


def test_strict_mocks(direct_vm):
    direct_vm.strict_mocks = True
    direct_vm.mock_llm("never asked", "answer")
    with pytest.raises(UnusedMockError, match="never asked"):
        direct_vm.clear_mocks()


def test_check_pickling(contract, direct_vm):
    c = contract("""
        numbers = (n for n in range(3))
        try:
            return gl.eq_principle.strict_eq(lambda: list(numbers))
        except Exception as error:
            return str(error)
    """)
    assert c.run() == "cannot pickle 'generator' object"
    direct_vm.check_pickling = True
    with pytest.raises(PicklingError, match=r"c1.py:10: .*generator"), direct_vm.expect_revert():
        c.run()
