"""The bugs that are TON's own: starved cascades, races, replays and rent."""

import re
from pathlib import Path

import pytest

from chainjig import ExplorationError, InputError
from chainjig.explore.campaign import Campaign
from chainjig.ton import SigningKey, to_nano
from chainjig.ton.explore.adapter import TonChain

NO_FEE_CHECK, LATE_LOCK, NO_SEQNO = 1, 2, 4
METHODS = "Ship", "Claim", "Open", "Divide", "Signed", "plain", "warp"
KEY, YEAR = SigningKey("owner"), 365 * 86400


@pytest.fixture
def shops(ton):
    def shops(bugs=0):
        source, common = Path(__file__).with_name("shop.tolk"), {"key": KEY.public_key}
        peer = ton.deploy(source, common | {"id": 1}, name="peer")
        return ton.deploy(source, common | {"bugs": bugs, "peer": peer}), peer

    return shops


def only(*kept):
    return [name for name in METHODS if name not in kept]


def send_signed(ton, shop):
    terms = shop.types.Terms(seqno=0, validUntil=ton.now + 60)
    ton.send_external(shop, shop.messages.Signed(signature=KEY.sign(terms), terms=terms))


def test_a_value_that_pays_for_one_hop_of_two(shops, failure):
    shop, peer = shops(NO_FEE_CHECK)
    error = failure(shop, invariant=lambda: shop.storage.stock + peer.storage.stock == 200, runs=20)
    ((ship,),) = (step.values() for step in error.steps)
    assert (ship["count"], ship["@value"] < to_nano("0.002")) == (1, True)


def test_a_second_claim_before_the_first_is_answered(shops, failure):
    shop, _ = shops(LATE_LOCK)
    before = shop.storage
    error = failure(shop, invariant=lambda: shop.storage.bonuses <= 1, exclude=["Open"], runs=10)
    assert [step["Shop.Claim"].get("@pause") for step in error.steps] == [1, None]

    # The steps as they are saved fail again, and do not without their pause.
    shop.storage = before
    campaign = Campaign(TonChain([shop]), lambda: shop.storage.bonuses <= 1, seed=2)
    campaign.replay([error.steps[1]] * 2)
    with pytest.raises(ExplorationError, match="fails after 2 steps"):
        campaign.replay(error.steps)


def test_two_branches_of_one_cascade_in_the_other_order(shops, failure):
    shop, _ = shops()
    error = failure(
        shop, invariant=lambda: not shop.storage.isSurprised, exclude=only("Open"), runs=2
    )
    assert any("deliver" in step for step in error.steps)


def test_the_tests_own_external_message_is_resent(ton, shops, failure):
    shop, _ = shops(NO_SEQNO)
    send_signed(ton, shop)
    error = failure(shop, invariant=lambda: shop.storage.seqno == 1, runs=4)
    assert error.steps == [{"Shop.resend": {"@message": 0}}]


def test_a_message_for_one_contract_is_resent_to_its_twin(ton, shops, failure):
    shop, peer = shops()
    send_signed(ton, shop)
    error = failure(shop, peer, invariant=lambda: peer.storage.seqno == 0, runs=4)
    assert error.steps == [{"peer.resend": {"@message": 0}}]


def test_a_refused_replay_is_a_test(ton, shops, search):
    shop, _ = shops()
    send_signed(ton, shop)
    summary = search(shop, invariant=lambda: shop.storage.seqno == 1, exclude=only(), runs=1)
    assert summary.methods["Shop.resend"].reverts == summary.methods["Shop.resend"].calls > 0


def test_the_mended_shop_gives_no_alarm(ton, shops, search):
    shop, peer = shops()
    send_signed(ton, shop)

    def all_is_well():
        assert shop.storage.stock + peer.storage.stock == 200
        assert (shop.storage.bonuses <= 1, shop.storage.seqno) == (True, 1)

    summary = search(shop, invariant=all_is_well, runs=12)
    assert summary.methods["deliver"].calls > summary.methods["deliver"].ignored


def test_given_values_are_kept_to(shops, search):
    shop, peer = shops(NO_FEE_CHECK | LATE_LOCK)
    arguments = {"*": {"@value": range(10**8, 10**9), "@pause": [0]}}

    def all_is_well():
        return shop.storage.stock + peer.storage.stock == 200 and shop.storage.bonuses <= 1

    summary = search(shop, invariant=all_is_well, arguments=arguments, runs=5)
    assert "deliver" not in str(summary)


def test_a_refused_message_that_does_not_bounce(shops, failure):
    shop, _ = shops()
    before, arguments = shop.balance, {"Divide": {"by": [200]}}
    options = {"exclude": only("Divide"), "arguments": arguments}
    error = failure(shop, invariant=lambda: shop.balance <= before, **options)
    assert [step["Shop.Divide"]["@bounce"] for step in error.steps] == [False]


def test_rent_is_due_where_no_code_reads_the_clock(ton, search, failure):
    source = Path(__file__).parents[3] / "examples/ton/contracts/counter.tolk"
    alice, start = ton.treasury("alice"), ton.now
    counter = ton.deploy(source, {"owner": alice})
    search(counter, invariant=lambda: ton.now <= start + 5 * YEAR, runs=3)

    def no_rent():
        assert alice.send(counter).transactions[0].storage_fee < 10_000

    assert [list(step) for step in failure(counter, invariant=no_rent).steps] == [["warp"]]


def test_a_function_signs_the_other_fields(shops, failure):
    shop, _ = shops()
    arguments = {"Signed": {"signature": lambda fields: KEY.sign(fields["terms"])}}
    options = {"exclude": only("Signed"), "arguments": arguments}
    error = failure(shop, invariant=lambda: shop.storage.seqno < 2, **options)
    assert [step["Shop.Signed"]["terms"]["seqno"] for step in error.steps] == [0, 1]


def test_a_function_gets_dice_and_the_sender_too(ton, shops, search):
    (shop, _), alice, seen = shops(), ton.treasury("alice"), []

    def count(fields, dice):
        seen.append(fields)
        return dice.randrange(2)

    options = {"exclude": only("Ship"), "senders": [alice], "runs": 1}
    search(shop, invariant=lambda: True, arguments={"Ship": {"count": count}}, **options)
    assert {(*fields, fields["@sender"]) for fields in seen} == {("@sender", "@value", alice)}
    with pytest.raises(InputError, match="A function may take dice"):
        search(shop, invariant=lambda: True, arguments={"Ship": {"count": lambda a, b: 1}})


def test_external_bodies_for_a_contract_with_no_abi(ton, shops, failure):
    shop, _ = shops(NO_SEQNO)
    send_signed(ton, shop)
    code, data, body = shop.code, shop.data, ton.accepted_externals[0].body
    ton.reset()
    bare = ton.deploy(code, data)
    options = {"exclude": ["plain"], "arguments": {"external": {"body": [body]}}}
    error = failure(bare, invariant=lambda: len(ton.accepted_externals) < 2, **options)
    assert len(error.steps) == 2


def test_the_table_has_a_rare_crash_and_the_ignored_calls(ton, shops, search):
    shop, _ = shops()
    ton.treasury("alice").send(shop, shop.messages.Claim())
    arguments = {"Divide": {"by": [0, 1, *range(90, 110)]}, "*": {"@value": [10**8]}}
    options = {"exclude": only("Divide", "Claim"), "arguments": arguments}
    summary = search(shop, invariant=lambda: True, runs=4, **options)
    claims = summary.methods["Shop.Claim"]
    assert claims.ignored == claims.calls > 0
    (crash,) = (line for line in str(summary).splitlines() if "crash: " in line)
    name, line = re.search(r"x exit code 4, first at (.*):(\d+) \(integer overflow", crash).groups()
    assert "/ " in Path(__file__).with_name(name).read_text().splitlines()[int(line) - 1]
    assert str(summary).count("NEVER HAD AN EFFECT") == 1
