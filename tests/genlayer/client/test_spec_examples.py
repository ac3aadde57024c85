"""Each Studio Mode example of genlayer-test's documentation, in this process and over HTTP."""

import json

import pytest

from chainjig.genlayer import MockNotFoundError, UnsentWriteError
from gltest import get_contract_factory, get_default_account, get_validator_factory
from gltest.assertions import tx_execution_failed, tx_execution_succeeded
from gltest.types import MockedLLMResponse, MockedWebResponse

pytestmark = pytest.mark.usefixtures("any_network")

STORAGE = """
    storage: str

    def __init__(self, initial_storage: str = ""):
        self.storage = initial_storage

    @gl.public.view
    def get_storage(self) -> str:
        return self.storage

    @gl.public.write
    def update_storage(self, new_storage: str) -> None:
        print("done with code 7")
        assert new_storage, "Method update_storage failed"
        self.storage = new_storage

    @gl.public.view
    def caller(self) -> str:
        return gl.message.sender_address.as_hex

    @gl.public.write
    def sign(self) -> None:
        self.storage = f"{gl.message.sender_address.as_hex} {gl.message_raw['datetime']}"
"""


def context_of(validators, **more):
    return {"validators": [v.to_dict() for v in validators], **more}


def test_quick_start(factory):
    factory(STORAGE, name="MyContract")
    contract = get_contract_factory("MyContract").deploy()
    assert contract.get_storage().call() == ""
    assert tx_execution_succeeded(contract.update_storage(args=["new_value"]).transact())
    assert contract.get_storage().call() == "new_value"


def test_deployment(factory):
    storage = factory(STORAGE, name="Storage")
    contract = storage.deploy(
        args=["initial_value"], account=get_default_account(), consensus_max_rotations=3
    )
    assert contract.get_storage().call() == "initial_value"
    assert tx_execution_succeeded(storage.deploy_contract_tx(args=["initial_value"]))


def test_read_and_write_methods(factory):
    contract = factory(STORAGE).deploy()
    receipt = contract.update_storage(args=["new_value"]).transact(
        value=0, consensus_max_rotations=3, wait_interval=1000, wait_retries=10
    )
    assert (receipt["status_name"], receipt["result_name"]) == ("ACCEPTED", "MAJORITY_AGREE")
    assert list(receipt["consensus_data"]["votes"].values()) == ["agree"] * 5
    assert contract.get_storage().call() == "new_value"


def test_assertions(factory):
    contract = factory(STORAGE).deploy()
    good, bad = (contract.update_storage(args=[text]).transact() for text in ("x", ""))
    assert (tx_execution_succeeded(good), tx_execution_failed(good)) == (True, False)
    assert (tx_execution_succeeded(bad), tx_execution_failed(bad)) == (False, True)
    assert tx_execution_succeeded(good, match_std_out=r".*code \d+")
    assert tx_execution_failed(bad, match_std_err=r"Method.*failed")
    # A pattern that is not there makes neither true.
    for receipt in good, bad:
        for check in tx_execution_succeeded, tx_execution_failed:
            assert not check(receipt, match_std_out="code x")
            assert not check(receipt, match_std_err="another error")


def test_fixtures_example_must_send_its_write(factory):
    from gltest import get_accounts

    accounts = get_accounts()
    contract = factory(STORAGE).deploy(account=get_default_account())
    with pytest.raises(UnsentWriteError, match=r"C.sign was built and never sent. Add .transact"):
        tx_execution_succeeded(contract.sign(args=[], account=accounts[1]))
    assert tx_execution_succeeded(contract.sign(args=[], account=accounts[1]).transact())
    assert contract.get_storage().call().startswith(accounts[1].address)
    assert contract.connect(accounts[2]).caller().call() == accounts[2].address
    assert contract.caller().call() == accounts[0].address


def test_mock_llm_responses(oracle, factory):
    mock_response: MockedLLMResponse = {
        "nondet_exec_prompt": {"analyze this": "positive sentiment", "Sum up": "in short"},
        "eq_principle_prompt_comparative": {"values match": True},
        "eq_principle_prompt_non_comparative": {"Fair": True},
    }
    validators = get_validator_factory().batch_create_mock_validators(
        count=5, mock_llm_response=mock_response
    )
    context = context_of(validators, genvm_datetime="2024-01-01T00:00:00Z")
    contract = oracle().deploy(transaction_context=context)
    contract.compare(args=["Please analyze this."]).transact(transaction_context=context)
    contract.sum_up(args=["a long text"]).transact(transaction_context=context)
    with pytest.raises(MockNotFoundError, match=r"(?s)analyze that.*Its keys: 'analyze this'"):
        contract.compare(args=["analyze that"]).transact(transaction_context=context)
    assert contract.all().call() == ["positive sentiment", "in short"]

    clock = factory(STORAGE).deploy()
    clock.sign().transact(transaction_context=context)
    assert clock.get_storage().call().endswith(" 2024-01-01T00:00:00Z")


def test_mock_web_responses(oracle):
    url, body = "https://api.example.com/price", json.dumps({"price": 100.50})
    mock_web_response: MockedWebResponse = {
        "nondet_web_request": {url: {"method": "GET", "status": 200, "body": body}}
    }
    validators = get_validator_factory().batch_create_mock_validators(
        count=5,
        mock_web_response=mock_web_response,
        mock_llm_response={"nondet_exec_prompt": {"(up) 5%?": "yes"}},
    )
    contract, context = oracle().deploy(), context_of(validators)
    contract.fetch(args=[url]).transact(transaction_context=context)
    contract.ask(args=["Is it (up) 5%?"]).transact(transaction_context=context)
    with pytest.raises(MockNotFoundError, match=f"whole URL must match. The nearest is GET {url}"):
        contract.fetch(args=[f"{url}?coin=1"]).transact(transaction_context=context)
    assert contract.all().call() == [body, "yes"]


def test_custom_validators(oracle, llm, monkeypatch):
    server = llm("sunny")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key")
    validators = get_validator_factory().batch_create_validators(
        count=5,
        stake=10,
        provider="openai",
        model="gpt-4o",
        config={"temperature": 0.7},
        plugin="openai-compatible",
        plugin_config={"api_key_env_var": "OPENAI_API_KEY"},
    )
    contract, context = (
        oracle().deploy(),
        context_of(validators, genvm_datetime="2024-03-15T14:30Z"),
    )
    receipt = contract.ask(args=["Weather?"]).transact(transaction_context=context)
    assert (tx_execution_succeeded(receipt), contract.all().call()) == (True, ["sunny"])
    # The leader, and then all five as validators.
    assert len(server.requests) == 6
    assert server.requests[0].headers["Authorization"] == "Bearer sk-not-a-real-key"
    assert server.requests[0].json == {
        "model": "gpt-4o",
        "temperature": 0.7,
        "max_tokens": 8000,
        "messages": [{"role": "user", "content": "Weather?"}],
    }
    assert "sk-not" not in repr(receipt)


def test_statistical_analysis(oracle, llm):
    llm("yes", "yes", "yes", "no")
    contract = oracle().deploy()
    analysis = contract.ask(args=["input"]).analyze(provider="openai", model="gpt-4o", runs=100)
    assert f"{analysis.success_rate:.2f}% {analysis.reliability_score:.2f}%" == "100.00% 75.00%"
    assert (analysis.unique_states, analysis.distinct_answers) == (2, 2)
    assert "Answers: 100 from live requests; 2 distinct" in str(analysis)
    assert contract.all().call() == []
