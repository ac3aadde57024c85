"""An ordinary suite, with the gaps that suites have: a survivor costs more time than a kill."""

import pytest

PROOF = "https://example.com/work"


@pytest.fixture
def market(direct_deploy, direct_vm, direct_alice):
    market = direct_deploy("contracts/market.py", 5)
    with direct_vm.prank(direct_alice):
        market.post.with_value(1000)("Write the docs")
    return market


@pytest.fixture
def delivered(market, direct_vm, direct_alice, direct_bob):
    with direct_vm.prank(direct_bob):
        market.take.with_value(100)(0)
        market.deliver(0, PROOF)
    direct_vm.sender = direct_alice
    return market


def test_a_job_is_posted(market):
    assert market.job(0)["status"] == "open"
    assert market.totals()["locked"] == 1000


@pytest.mark.parametrize(("task", "reward"), [("", 1000), ("x" * 600, 1000), ("Sing", 5)])
def test_a_bad_job_is_refused(market, direct_vm, task, reward):
    with direct_vm.expect_revert():
        market.post.with_value(reward)(task)


def test_the_client_cancels(market, direct_vm, direct_alice):
    direct_vm.sender = direct_alice
    market.cancel(0)
    assert market.job(0)["status"] == "closed"


def test_a_stranger_cannot_cancel(market, direct_vm):
    with direct_vm.expect_revert("Not allowed"):
        market.cancel(0)


def test_a_job_needs_a_bond(market, direct_vm):
    with direct_vm.expect_revert("bond"):
        market.take(0)


def test_an_unknown_job_is_refused(market, direct_vm):
    with direct_vm.expect_revert("No such job"):
        market.take(7)


def test_a_job_is_taken_once(delivered, direct_vm, direct_charlie):
    direct_vm.sender = direct_charlie
    with direct_vm.expect_revert("delivered"):
        delivered.take.with_value(100)(0)


def test_good_work_is_paid(delivered, direct_vm, direct_bob):
    delivered.review(0, True)
    assert direct_vm.balance_of(direct_bob) == 1050


@pytest.mark.parametrize("percent", [0, 30, 80, 100])
def test_a_dispute_is_judged(delivered, direct_vm, percent):
    delivered.review(0, False)
    direct_vm.mock_web("example", {"body": "The docs."})
    direct_vm.mock_llm("percentage", {"percent": percent})
    assert delivered.judge(0) == percent
    assert delivered.job(0)["status"] == "closed"


def test_a_paused_market_takes_no_job(market, direct_vm):
    market.pause(True)
    with direct_vm.expect_revert("Paused"):
        market.post.with_value(1000)("Sing")


def test_the_owner_collects_the_fees(delivered, direct_vm, direct_owner):
    delivered.review(0, True)
    direct_vm.sender = direct_owner
    delivered.collect_fees()
    assert delivered.totals()["fees"] == 0
