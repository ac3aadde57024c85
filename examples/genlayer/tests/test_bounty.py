import pytest

from chainjig.genlayer import ConsensusError

PAGE = "https://example.com/docs"


@pytest.fixture
def bounty(direct_vm, direct_deploy, direct_alice):
    """A bounty to which Alice has pledged 100."""
    contract = direct_deploy("contracts/bounty.py", "Write the docs")
    with direct_vm.prank(direct_alice):
        contract.pledge.with_value(100)()
    direct_vm.mock_web(r"example\.com/docs", {"status": 200, "body": "Here are the docs."})
    return contract


def test_pledges_add_up(bounty, direct_vm, direct_bob):
    direct_vm.sender = direct_bob
    direct_vm.value = 50
    bounty.pledge()

    assert bounty.status() == {"open": True, "reward": 150, "backers": 2}


def test_a_good_claim_is_paid(bounty, direct_vm, direct_bob):
    direct_vm.mock_llm("Is the task done", {"done": True})
    direct_vm.sender = direct_bob
    bounty.claim(PAGE)

    assert direct_vm.balance_of(direct_bob) == 100
    assert bounty.status() == {"open": False, "reward": 0, "backers": 1}


def test_a_bad_claim_changes_nothing(bounty, direct_vm):
    direct_vm.mock_llm("Is the task done", {"done": False})
    with direct_vm.expect_revert("not done"):
        bounty.claim(PAGE)

    assert bounty.status() == {"open": True, "reward": 100, "backers": 1}


def test_a_late_pledge_is_sent_back(bounty, direct_vm, direct_bob):
    direct_vm.mock_llm("Is the task done", {"done": True})
    bounty.claim(PAGE)
    direct_vm.sender = direct_bob
    direct_vm.deal(direct_bob, 50)
    bounty.pledge.with_value(50)()

    assert (direct_vm.balance_of(direct_bob), bounty.balance) == (50, 0)


def test_validators_with_another_opinion_outvote_the_leader(bounty, direct_vm):
    yes, no = {"done": True}, {"done": False}
    direct_vm.mock_llm("Is the task done", leader=yes, validators=[yes, no, no, no])
    with pytest.raises(ConsensusError):
        bounty.claim(PAGE)

    assert bounty.status() == {"open": True, "reward": 100, "backers": 1}


def test_the_model_is_told_the_task(bounty, direct_vm):
    direct_vm.mock_llm("Task: Write the docs", {"done": True})
    bounty.claim(PAGE)

    assert not bounty.status()["open"]


def test_only_the_first_claim_wins(bounty, direct_vm, direct_bob):
    direct_vm.mock_llm("Is the task done", {"done": True})
    bounty.claim(PAGE)
    with direct_vm.prank(direct_bob), direct_vm.expect_revert("closed"):
        bounty.claim(PAGE)
