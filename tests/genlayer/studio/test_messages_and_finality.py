import time
from types import SimpleNamespace

import pytest

from chainjig.core.run import Scope, current_run
from chainjig.genlayer import MockNotFoundError, TimeLimitError, UnfundedAccountError
from gltest import create_account, get_default_account, get_gl_client
from gltest.assertions import tx_execution_failed, tx_execution_succeeded

pytestmark = pytest.mark.usefixtures("embedded")

ACCOUNT = """
    from genlayer.py.public_abi import StorageType

    @gl.evm.contract_interface
    class Account:
        class View: pass
        class Write: pass
"""
RELAY = """
    @gl.public.write.payable
    def send(self, to, method, text, on):
        getattr(gl.get_contract_at(Address(to)).emit(on=on), method)(text)

    @gl.public.write.payable
    def pay(self, to):
        Account(Address(to)).emit_transfer(value=self.balance)

    @gl.public.write.payable
    def pay_as_if_a_contract(self, to):
        gl.get_contract_at(Address(to)).emit_transfer(value=self.balance)

    @gl.public.write
    def echo(self, text):
        gl.get_contract_at(self.address).emit(on="accepted").echo(text)

    @gl.public.view
    def look(self, to):
        other = gl.get_contract_at(Address(to))
        return [other.view(state=StorageType.LATEST_FINAL).all(), other.view().all()]
"""


@pytest.fixture
def relay(factory):
    return lambda: factory(RELAY, name="Relay", top=ACCOUNT).deploy()


def finalize(receipt):
    return get_gl_client().wait_for_transaction_receipt(receipt["hash"], "FINALIZED")


def test_the_final_state_trails_the_accepted_one(any_network, oracle, relay):
    contract = oracle().deploy()
    with pytest.raises(FileNotFoundError, match="its deploy is not final"):
        contract.all().call("latest-final")
    first, second, _ = (contract.note(args=[text]).transact() for text in "abc")
    finalize(second)
    assert get_gl_client().get_transaction(first["hash"])["status_name"] == "FINALIZED"
    assert contract.all().call("latest-final") == ["a", "b"]
    watcher = relay()
    assert watcher.look(args=[contract.address]).call() == [["a", "b"], ["a", "b", "c"]]
    finalize(watcher.send(args=[watcher.address, "look", contract.address, "accepted"]).transact())
    assert watcher.look(args=[contract.address]).call("latest-final") == [["a", "b"]] * 2
    assert contract.all().call() == ["a", "b", "c"]


def test_messages_go_out_at_their_stage_and_inherit_the_context(any_network, oracle, relay, saying):
    sender, target = relay(), oracle().deploy()
    late = sender.send(args=[target.address, "ask", "?", "finalized"])
    late = late.transact(transaction_context=saying(*"aaaaa"))
    early = sender.send(args=[target.address, "note", "early", "accepted"])
    early = early.transact(wait_triggered_transactions=True)
    assert (target.all().call(), late.get("triggered_transactions", [])) == (["early"], [])
    (child,) = finalize(late)["triggered_transactions"]
    assert target.all().call() == ["early", "a"]
    child = get_gl_client().get_transaction(child)
    assert (child["sender"], child["triggered_by"]) == (sender.address, late["hash"])
    assert child["origin_address"] == get_default_account().address
    assert len(early["triggered_transactions"]) == 1


def test_a_failed_message_is_reported_and_a_missing_mock_undoes_all(oracle, relay):
    sender, target = relay(), oracle().deploy()
    assert tx_execution_succeeded(
        sender.send(args=[target.address, "nope", "", "accepted"]).transact()
    )
    assert "a triggered transaction failed, Oracle.nope" in str(current_run().take_notices())
    with pytest.raises(MockNotFoundError):
        sender.send(args=[target.address, "ask", "?", "accepted"]).transact(value=3)
    assert get_gl_client().get_balance(sender.address) == 0


def test_a_read_that_did_not_wait_for_a_message_is_reported(any_network, oracle, relay):
    def too_early(read):
        current_run().take_notices()
        read()
        return "add wait_triggered_transactions=True" in str(current_run().take_notices())

    sender, target, payee = relay(), oracle().deploy(), create_account().address
    send = sender.send(args=[target.address, "note", "x", "accepted"]).transact
    read = target.all().call
    send(wait_triggered_transactions=True)
    assert not too_early(read)
    send()
    assert too_early(read)
    target.note(args=["behind it in the queue"]).transact()
    assert not too_early(read)

    (payment,) = finalize(sender.pay(args=[payee]).transact(value=1))["triggered_transactions"]
    assert too_early(lambda: get_gl_client().get_balance(payee))
    get_gl_client().wait_for_transaction_receipt(payment)
    assert not too_early(lambda: get_gl_client().get_balance(payee))


def test_endless_messages_end(relay, monkeypatch):
    monkeypatch.setattr("chainjig.genlayer.studio.network.MAX_MESSAGES", 20)
    with pytest.raises(TimeLimitError, match=r"more than 20 others.*Relay.echo"):
        relay().echo(args=["again"]).transact()


class TestValue:
    def test_a_payment_leaves_when_final_and_cannot_be_promised_twice(self, relay):
        contract, payee, balance = relay(), create_account().address, get_gl_client().get_balance
        first = contract.pay(args=[payee]).transact(value=10)
        assert (balance(contract.address), balance(payee)) == (10, 0)
        second = contract.pay(args=[payee]).transact()
        assert tx_execution_failed(second, match_std_err="insufficient balance")
        finalize(second)
        assert (balance(contract.address), balance(payee)) == (0, 10)
        assert tx_execution_succeeded(first)
        finalize(contract.pay(args=[payee]).transact(value=4))
        assert balance(payee) == 14

    def test_studio_refunds_nothing(self, oracle, saying):
        contract, balance = oracle().deploy(), get_gl_client().get_balance
        before = balance(get_default_account().address)
        refused = contract.note(args=["x"]).transact(value=5)
        assert tx_execution_failed(refused, match_std_err="non-payable")
        contract.ask(args=["?"]).transact(value=2, transaction_context=saying(*"abcde"))
        assert (balance(contract.address), balance(get_default_account().address)) == (
            7,
            before - 7,
        )

    def test_a_transfer_to_no_contract_is_lost(self, relay):
        contract, payee, balance = relay(), create_account().address, get_gl_client().get_balance
        finalize(contract.pay_as_if_a_contract(args=[payee]).transact(value=10))
        assert (balance(contract.address), balance(payee)) == (0, 0)
        assert "the value 10 is lost. Pay an account through" in str(current_run().take_notices())

    def test_v03_pays_an_account(self, factory):
        body = """
            @gl.public.write.payable
            def pay(self, to): gl.chain.Account(gl.Address(to)).emit_transfer(3, on="decided")
        """
        payee = create_account().address
        factory(body, v03=True).deploy().pay(args=[payee]).transact(value=3)
        assert get_gl_client().get_balance(payee) == 3

    def test_an_unfunded_account_is_refused(self, any_network, oracle, saying):
        poor, client = create_account(), get_gl_client()
        contract = oracle().deploy().connect(poor)
        with pytest.raises(
            UnfundedAccountError, match=f"{poor.address} sends 5 and has 0.*fund_acc"
        ):
            contract.ask(args=["?"]).transact(value=5)
        assert client.get_current_nonce(poor.address) == 0
        client.fund_account(poor.address, 5)
        contract.ask(args=["?"]).transact(value=5, transaction_context=saying("a"))
        assert (client.get_balance(poor.address), client.get_balance(contract.address)) == (0, 5)


class TestWindows:
    @pytest.fixture
    def wait(self, embedded, monkeypatch):
        now = [0.0]
        clock = SimpleNamespace(monotonic=lambda: now[0], time=time.time)
        monkeypatch.setattr("chainjig.genlayer.studio.network.time", clock)
        return lambda seconds: now.__setitem__(0, now[0] + seconds)

    def status(self, receipt):
        return get_gl_client().get_transaction(receipt["hash"])["status_name"]

    def test_one_ends_after_30_seconds_and_an_appeal_restarts_it(self, wait, oracle):
        contract = oracle().deploy()
        receipt = contract.note(args=["x"]).transact()
        wait(29)
        contract.appeal(receipt["hash"])
        wait(29)
        assert self.status(receipt) == "ACCEPTED"
        wait(2)
        assert self.status(receipt) == "FINALIZED"

    def test_one_stops_with_its_test(self, wait, oracle, embedded):
        receipt = oracle().deploy().note(args=["x"]).transact()
        embedded.scope = Scope("the next test")
        wait(100)
        assert self.status(receipt) == "ACCEPTED"

    def test_a_server_cancels_a_message_that_it_cannot_answer(
        self, wait, served, start_run, oracle, relay
    ):
        start_run(rpc_url=served[1])
        target, client = oracle().deploy(), get_gl_client()
        receipt = relay().send(args=[target.address, "ask", "Who?", "finalized"]).transact()
        wait(31)
        (child,) = client.get_triggered_transaction_ids(receipt["hash"])
        child = client.get_transaction(child)
        assert (child["status_name"], "Who?" in child["chainjig_report"]) == ("CANCELED", True)
        assert tx_execution_failed(child)
