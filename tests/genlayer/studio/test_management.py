"""The methods by which Studio's own tools manage validators, presets and code."""

import pytest

from chainjig import InputError
from chainjig.core.run import Run
from chainjig.genlayer.sdk import calldata
from chainjig.server.jsonrpc import RpcError
from gltest import get_gl_client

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
    from chainjig.genlayer import MockNotFoundError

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


def test_a_server_logs_a_method_that_it_lacks_once(needs):
    needs("rlp")
    from chainjig.genlayer.studio.rpc import Studio

    logged = []
    network = Studio(Run(), shared=True, log=logged.append)
    for _ in range(2):
        with pytest.raises(RpcError, match="Method not found"):
            network.serve("sim_lintContract", [])
    assert logged == ["A client called sim_lintContract, which is not served here."]
