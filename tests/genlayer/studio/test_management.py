"""The methods by which Studio's own tools manage validators, presets and code."""

import ast

import pytest

from chainjig import InputError
from chainjig.core.run import Run
from chainjig.genlayer import MockNotFoundError
from chainjig.genlayer.sdk import calldata
from chainjig.server.jsonrpc import RpcError
from gltest import create_account, get_gl_client, get_validator_factory
from gltest.assertions import tx_execution_failed
from gltest.exceptions import DeploymentError

VERSIONED = """
    count: u8
    @gl.public.write
    def bump(self): self.count += 1
    @gl.public.view
    def get(self): return ["one", self.count]
"""


@pytest.fixture
def rpc(embedded):
    return get_gl_client().provider.call


def create(rpc, stake, answer):
    mocks = {"mock_response": {"response": {"": answer}}}
    return rpc("sim_createValidator", stake, "openai", "m", {}, "openai-compatible", mocks)


def addresses(rpc):
    return [validator["address"] for validator in rpc("sim_getAllValidators")]


def test_a_validator_keeps_its_address_and_its_mocks(rpc, oracle):
    first, second, third = (create(rpc, stake, "yes")["address"] for stake in (1, 3, 2))
    rpc("sim_deleteValidator", second)
    assert rpc("sim_updateValidator", first, 9, "openai", "other", {})["model"] == "other"
    assert (addresses(rpc), rpc("sim_getValidator", first)["stake"]) == ([first, third], 9)
    contract = oracle().deploy()
    receipt = contract.ask(args=["?"]).transact()
    assert (list(receipt["consensus_data"]["votes"]), receipt["last_leader"]) == (
        [first, third],
        first,
    )
    assert contract.all().call() == ["yes"]
    with pytest.raises(InputError, match=f"{second} not found"):
        rpc("sim_deleteValidator", second)


def test_the_first_five_can_be_deleted(rpc):
    five = addresses(rpc)
    rpc("sim_deleteValidator", five[0])
    assert addresses(rpc) == five[1:]
    rpc("sim_deleteAllValidators")
    assert rpc("sim_countValidators") == 0


def test_random_validators_ask_no_provider(rpc, oracle):
    made = rpc("sim_createRandomValidators", 2, 4, 8, ["openai"], ["gpt-5-mini"])
    assert [(each["model"], each["stake"]) for each in made] == [("gpt-5-mini", 4)] * 2
    rpc("sim_updateValidator", made[0]["address"], 5, "openai", "gpt-5-mini", {})
    with pytest.raises(MockNotFoundError):
        oracle().deploy().ask(args=["?"]).transact()


def test_presets(rpc):
    def models():
        return {preset["id"]: preset["model"] for preset in rpc("sim_getProvidersAndModels")}

    before = models()
    preset = {"provider": "p", "model": "a", "config": {}, "plugin": "ollama", "plugin_config": {}}
    number = rpc("sim_addProvider", preset)
    rpc("sim_updateProvider", number, preset | {"model": "b"})
    rpc("sim_deleteProvider", 1)
    assert models() == {2: before[2], 3: before[3], number: "b"}
    rpc("sim_resetDefaultsLlmProviders")
    assert list(models().values()) == list(before.values())


def test_an_upgrade_keeps_storage_and_broken_code_is_canceled(rpc, factory):
    made = factory(VERSIONED)
    contract = made.deploy()
    contract.bump().transact()

    def upgrade(code):
        hash = rpc("sim_upgradeContractCode", contract.address, code)["transaction_hash"]
        sent = rpc("eth_getTransactionByHash", hash)
        return sent["type"], sent["status"], contract.get().call()

    assert upgrade("def (") == (3, "CANCELED", ["one", 1])
    assert upgrade(made.contract_code.replace("one", "two")) == (3, "FINALIZED", ["two", 1])
    assert rpc("gen_getContractNonce", contract.address) == 4


def test_eth_call_takes_bare_calldata(rpc, factory):
    call = {"to": factory(VERSIONED).deploy().address}
    call["data"] = calldata.encode({"method": "get"}).hex()
    assert rpc("eth_call", call) == "0x" + calldata.encode(["one", 0]).hex()


def test_a_transfer_with_no_chain_and_no_recipient_burns_its_value(rpc):
    sender = create_account()
    rpc("sim_fundAccount", sender.address, 10)
    signed = sender.sign_transaction({"nonce": 0, "gasPrice": 0, "gas": 1, "to": None, "value": 3})
    rpc("eth_sendRawTransaction", signed.raw_transaction.hex())
    assert rpc("eth_getBalance", sender.address) == "0x7"


def test_a_render_mock_answers_its_own_mode(embedded, factory):
    render = "lambda: gl.nondet.web.render('https://a.com', mode=mode)"
    page = factory(
        f"@gl.public.view\ndef get(self, mode): return gl.eq_principle.strict_eq({render})"
    ).deploy()
    mocks = {"nondet_web_render": {"https://a.com": {"mode": "text", "body": "Hi"}}}
    context = {"validators": [get_validator_factory().create_mock_validator(None, mocks)]}
    assert page.get(args=["text"]).call(transaction_context=context) == "Hi"
    with pytest.raises(MockNotFoundError, match="nearest is render text"):
        page.get(args=["html"]).call(transaction_context=context)


def test_a_failed_deploy_gives_its_receipt_and_its_address_takes_calls(embedded, factory):
    with pytest.raises(DeploymentError, match="ZeroDivisionError") as failure:
        factory("def __init__(self): 1 / 0").deploy()
    quoted = ast.literal_eval(str(failure.value).partition("Deployment transaction failed: ")[2])
    assert quoted["consensus_data"] == failure.value.receipt["consensus_data"]
    assert "Zero" in quoted["consensus_data"]["validators"][3]["genvm_result"]["stderr"]
    client = get_gl_client()
    hash = client.write_contract(quoted["recipient"], "anything")
    assert tx_execution_failed(client.wait_for_transaction_receipt(hash), None, "not found")


def test_a_server_logs_a_method_that_it_lacks_once(needs):
    needs("rlp")
    from chainjig.genlayer.studio.rpc import Studio

    logged = []
    network = Studio(Run(), shared=True, log=logged.append)
    for _ in range(2):
        with pytest.raises(RpcError, match="Method not found"):
            network.serve("sim_lintContract", [])
    assert logged == ["A client called sim_lintContract, which is not served here."]
