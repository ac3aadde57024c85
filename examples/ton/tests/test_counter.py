from chainjig.ton import to_nano


def test_anyone_counts_and_only_the_owner_resets(ton):
    alice, bob = ton.treasury("alice"), ton.treasury("bob")
    counter = ton.deploy("contracts/counter.tolk", storage={"owner": alice, "count": 0})

    trace = bob.send(counter, counter.messages.Increase(by=3), value=to_nano("0.05"))
    trace.expect(to=counter, message="Increase")
    assert counter.get.current() == 3

    with ton.expect_exit(401):
        bob.send(counter, counter.messages.Reset(), value=to_nano("0.05"))
    alice.send(counter, counter.messages.Reset(), value=to_nano("0.05"))
    assert counter.storage == {"owner": alice, "count": 0}


def test_an_empty_message_is_a_top_up(ton):
    alice = ton.treasury("alice")
    counter = ton.deploy("contracts/counter.tolk", storage={"owner": alice, "count": 0})

    alice.send(counter, value=to_nano("1"))
    assert counter.balance > to_nano("1")
