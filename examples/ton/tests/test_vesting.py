from pytoniq_core import begin_cell

from chainjig.ton import to_nano


def test_a_claim_is_paid_once_and_the_contract_keeps_the_rest(ton):
    owner = ton.treasury("owner")
    # The source declares no storage, so that is given as a raw cell.
    terms = begin_cell().store_address(owner.address).store_coins(to_nano("100")).store_coins(0)
    terms = terms.store_uint(ton.now, 32).store_uint(100, 32)
    vesting = ton.deploy("contracts/vesting.tolk", terms.end_cell())
    owner.send(vesting, value=to_nano("100"))  # an empty message is a top-up
    ton.now += 25

    trace = owner.send(vesting, "claim")
    payment = trace.expect(sender=vesting, to=owner)
    # The fee comes out of the payment, and one that bounced would count as paid.
    assert to_nano("24.99") < payment.value < to_nano("25")
    assert not payment.bounce
    with ton.expect_exit("ERR_NOTHING_DUE"):
        owner.send(vesting, "claim")
