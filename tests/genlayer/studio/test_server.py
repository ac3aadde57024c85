"""`chainjig studio`, against unmodified clients."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import requests
from typer.testing import CliRunner

from chainjig.cli import app
from chainjig.core.files import cache_folder

GENLAYER_JS = "genlayer-js@1.2.0"
COUNTER = """
    class Counter(gl.Contract):
        count: u32
        said: str
        def __init__(self, start: int): self.count = start
        @gl.public.write.payable
        def add(self, amount: int) -> None: self.count += amount
        @gl.public.write
        def ask(self) -> None:
            self.said = gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("Hello?"))
        @gl.public.view
        def get(self) -> list: return [self.count, self.said, self.balance]
"""


def post(url, method, *params, **options):
    with requests.Session() as http:
        http.trust_env = False
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post(url, json=body, **options)


@pytest.fixture
def command(needs, tmp_path):
    needs("rlp")
    arguments = [Path(sys.executable).with_name("chainjig"), "studio", "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


def installed_genlayer_js():
    from filelock import FileLock

    folder = cache_folder() / "test-clients" / GENLAYER_JS
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            folder.mkdir(parents=True, exist_ok=True)
            install = [shutil.which("npm"), "install", "--prefix", folder, GENLAYER_JS]
            install += ["--ignore-scripts", "--no-package-lock", "--no-audit", "--prefer-offline"]
            subprocess.run(install, check=True, capture_output=True)
            (folder / "ready").touch()
    return folder / "node_modules"


def test_genlayer_js_deploys_writes_waits_and_reads(command, source, tmp_path):
    (tmp_path / "node_modules").symlink_to(installed_genlayer_js().absolute())
    (tmp_path / "client.mjs").write_text("""
        import { createAccount, createClient } from "genlayer-js";
        import { localnet } from "genlayer-js/chains";

        const [endpoint, code] = process.argv.slice(2);
        const account = createAccount();
        const client = createClient({ chain: localnet, endpoint, account });
        const wait = (hash, status) =>
            client.waitForTransactionReceipt({ hash, status, interval: 50, retries: 400 });
        await client.request({ method: "sim_fundAccount", params: [account.address, 1e21] });
        await client.request({ method: "sim_setFinalityWindowTime", params: [600] });
        const mocks = { mock_response: { response: { Hello: "Hi" } } };
        const validator = [1, "openai", "gpt-4o", {}, "openai-compatible", mocks];
        for (let count = 0; count < 12; count++) {
            await client.request({ method: "sim_createValidator", params: validator });
        }

        const deployed = await wait(await client.deployContract({ code, args: [40] }));
        const address = deployed.data.contract_address;
        const write = (functionName, args, value) =>
            client.writeContract({ address, functionName, args, value });
        const txId = await write("add", [2], 7n);
        await client.appealTransaction({ txId });
        const added = await wait(txId);
        await client.request({ method: "sim_setFinalityWindowTime", params: [0.1] });
        const asked = await wait(await write("ask", [], 0n), "FINALIZED");
        console.log(JSON.stringify({
            added: [added.status_name, added.result_name, added.num_of_rounds],
            asked: [asked.status_name, asked.consensus_data.leader_receipt[0].execution_result],
            read: await client.readContract({ address, functionName: "get" }),
            methods: Object.keys((await client.getContractSchema(address)).methods),
            sameCode: (await client.getContractCode(address)) === code,
        }));
    """)
    node = ["node", "client.mjs", command, source(COUNTER)]
    done = subprocess.run(node, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == {
        "added": ["ACCEPTED", "MAJORITY_AGREE", "2"],
        "asked": ["FINALIZED", "SUCCESS"],
        "read": [42, "Hi", 7],
        "methods": ["add", "ask", "get"],
        "sameCode": True,
    }
    # The same server, as a web page elsewhere would reach it.
    for header in {"Origin": "https://evil.example"}, {"Host": "evil.example"}:
        assert post(command, "ping", headers=header).status_code == 403
    front_end = post(command, "ping", headers={"Origin": "http://localhost:5173"})
    assert front_end.headers["Access-Control-Allow-Origin"] == "http://localhost:5173"


def test_a_port_in_use_is_bad_input(served):
    port = served[1].split(":")[2].removesuffix("/api")
    result = CliRunner().invoke(app, ["studio", "--port", port])
    assert (result.exit_code, f"Cannot listen on port {port}" in result.stderr) == (2, True)


@pytest.fixture
def plain_client(served, needs):
    """genlayer-py's own, with a new account."""
    import copy

    sdk = needs("genlayer_py")
    chain = copy.deepcopy(sdk.localnet)
    return lambda: sdk.create_client(chain, served[1], sdk.create_account())


@pytest.fixture
def counter(plain_client, source):
    client = plain_client()
    receipt = client.wait_for_transaction_receipt(client.deploy_contract(source(COUNTER), args=[0]))
    return receipt["data"]["contract_address"]


def test_eight_clients_at_once_lose_nothing(plain_client, counter):
    def work(client):
        hashes = [client.write_contract(counter, "add", args=[1]) for _ in range(5)]
        return [client.wait_for_transaction_receipt(hash)["result_name"] for hash in hashes]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, [plain_client() for _ in range(8)]))
    assert results == [["MAJORITY_AGREE"] * 5] * 8
    assert plain_client().read_contract(counter, "get") == [40, "", 0]


def test_gltest_clients_that_share_a_key_take_turns(served, counter, project, start_run):
    from chainjig.genlayer.client.session import session

    project("gltest.config.yaml", f"networks:\n  localnet:\n    accounts: [{'0x' + '11' * 32}]")
    clients = [start_run(rpc_url=served[1]) and session().client for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        sent = [pool.submit(each.write_contract, counter, "add", args=[1]) for each in clients * 4]
    assert len({future.result() for future in sent}) == 16
    assert clients[0].read_contract(counter, "get")[0] == 16


class TestSignedTransactions:
    @pytest.fixture
    def sign(self, counter, needs):
        import eth_abi
        import rlp

        from chainjig.genlayer.sdk.calldata import encode
        from chainjig.genlayer.studio.signed import CONSENSUS_ADDRESS

        account = needs("genlayer_py").create_account()
        add = rlp.encode([encode({"method": "add", "args": [1]}), b""])

        def sign(sender=account.address, to=counter, seats=5, payload=add, until=0, **outer):
            types = ["address", "address", "uint256", "uint256", "bytes", "uint256"]
            data = eth_abi.encode(types, [sender, to, seats, 3, payload, until])
            fields = {"to": CONSENSUS_ADDRESS.as_hex, "data": bytes.fromhex("e71d5196") + data}
            fields |= {"nonce": 0, "gas": 1, "chainId": 61999}
            fields |= {} if "maxFeePerGas" in outer else {"gasPrice": 0}
            return account.sign_transaction(fields | outer).raw_transaction

        sign.address = account.address
        return sign

    def send(self, served, raw):
        return post(served[1], "eth_sendRawTransaction", raw.hex()).json()

    @pytest.mark.parametrize(
        "kind", [{}, {"accessList": []}, {"maxFeePerGas": 1, "maxPriorityFeePerGas": 1}]
    )
    def test_each_kind_is_taken_once(self, served, sign, plain_client, counter, kind):
        raw = sign(**kind)
        assert "result" in self.send(served, raw)
        assert "Nonce too low" in self.send(served, raw)["error"]["message"]
        assert plain_client().read_contract(counter, "get")[0] == 1

    def test_bad_ones_are_refused_and_change_nothing(self, served, sign, plain_client, counter):
        import rlp

        fields = rlp.decode(sign())
        tampered = rlp.encode([fields[0], b"\x01", *fields[2:]])
        for raw, message in [
            (sign(sender=counter), "its signature is not that account's"),
            (tampered, "signature"),
            (rlp.encode([*fields[:-1], b"\xff" * 32]), "signature is invalid"),
            (sign(nonce=3), "Nonce too high"),
            (sign(chainId=4221), "signed for chain 4221"),
            (sign(until=1), "expired"),
            (sign(seats=0), "1 to 1000 validators"),
            (sign(value=1), "Insufficient funds"),
            (sign(to=sign.address), "not found"),
            (sign(payload=b"\x01"), "not an RLP list"),
            (sign(payload=rlp.encode([b"\xff"])), "calldata is malformed"),
            (sign(payload=rlp.encode([b"\x09"])), "must map method to text"),
            (sign(data=b"\xe7\x1d\x51\x96"), "arguments of addTransaction"),
            (sign(data=b"other"), "no EVM here"),
            (rlp.encode([[]] * 9), "not a legacy"),
            (b"", "not an RLP list"),
        ]:
            assert message in self.send(served, raw)["error"]["message"]
        client = plain_client()
        assert client.get_current_nonce(sign.address) == 0
        assert client.read_contract(counter, "get") == [0, "", 0]

    def test_a_plain_transfer_moves_value(self, served, plain_client):
        client, payee = plain_client(), plain_client().local_account.address
        client.fund_account(client.local_account.address, 9)
        fields = {"to": payee, "value": 4, "nonce": 0, "gas": 1, "gasPrice": 0, "chainId": 61127}
        sent = self.send(served, client.local_account.sign_transaction(fields).raw_transaction)
        assert (client.get_balance(payee), client.get_balance(client.local_account.address)) == (
            4,
            5,
        )
        (listed,) = post(served[1], "sim_getTransactionsForAddress", payee).json()["result"]
        assert (listed["hash"], listed["status"]) == (sent["result"], "FINALIZED")
        assert client.get_block("latest")["number"] == client.block_number == 2


def test_no_malformed_request_is_an_internal_error(served, counter):
    from chainjig.server.jsonrpc import answer

    network, key = served[0], "0x" + "5a" * 32
    odd = [None, -1, 1.5, 1e400, "", "zz", key, counter, [], [[]], {}, {"type": "read"}, True]
    calls = [[], *([value] for value in odd), *([counter, value] for value in odd), odd[:3], odd]
    codes = set()
    for method in network._methods.keys() - {"sim_fundAccount", "chainjig_setTimeLimit"}:
        for params in calls:
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            reply = answer(json.dumps(request).replace("Infinity", "1e400"), network.serve)
            assert key[2:] not in reply
            codes.add(json.loads(reply).get("error", {}).get("code"))
            assert -32603 not in codes, (method, params, reply)
    assert codes == {None, -32602, -32000}
    unknown = post(served[1], "gen_cal").json()["error"]
    assert (unknown["code"], "Did you mean 'gen_call'" in unknown["message"]) == (-32601, True)
