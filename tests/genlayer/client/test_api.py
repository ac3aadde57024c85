import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import pytest

from chainjig.core.errors import InputError, UnsupportedError
from chainjig.core.run import current_run
from chainjig.core.trace import render_trace
from chainjig.genlayer import (
    ContractNotFoundError,
    InvalidContractError,
    MissingExtraError,
    MockNotFoundError,
    NetworkError,
    UnfundedAccountError,
    UnsentWriteError,
)
from chainjig.genlayer.client.session import Session
from chainjig.server.jsonrpc import RpcError
from gltest import create_account, get_contract_factory, get_gl_client, get_validator_factory
from gltest.assertions import tx_execution_failed, tx_execution_succeeded
from gltest.exceptions import DeploymentError, FixtureAnonymousFunctionError, InvalidSnapshotError
from gltest.helpers import load_fixture, take_snapshot
from gltest_cli.config.general import get_general_config

EMPTY = "class {}(gl.Contract):\n    def __init__(self): pass\n"


class TestDiscovery:
    def test_by_name_and_by_path(self, start_run, project, source):
        start_run()
        project("contracts/deep/token.py", source(EMPTY.format("Token")))
        project("contracts/new.py", source("class New(gl.contract.Contract): pass", v03=True))
        project("contracts/.venv/token.py", source(EMPTY.format("Token")))
        project("contracts/broken.py", "Token(")
        by_path = get_contract_factory(contract_file_path="deep/token.py")
        assert by_path == get_contract_factory("Token")
        assert (by_path.contract_name, by_path.contract_code) == (
            "Token",
            source(EMPTY.format("Token")),
        )
        assert get_contract_factory("New").contract_name == "New"

    def test_each_failure_is_named(self, start_run, project, source):
        start_run()
        with pytest.raises(ContractNotFoundError, match=r"no contracts folder.*--contracts-dir"):
            get_contract_factory("Token")
        for name in "ab":
            project(f"contracts/{name}.py", source(EMPTY.format("Token")))
        project("contracts/broken.py", "\nclass Broken(gl.Contract:")
        project("contracts/helper.py", "class Helper: pass")
        for arguments, kind, message in [
            (["Token"], InputError, "named Token: in contracts/a.py, contracts/b.py"),
            (["Tokn"], ContractNotFoundError, "Did you mean 'Token'"),
            (["Helper"], ContractNotFoundError, "inherits from gl.Contract"),
            (["a.py"], ContractNotFoundError, "contract_file_path='a.py'"),
            (["Broken"], InvalidContractError, "contracts/broken.py:2: SyntaxError"),
            ([None, "contracts/a.py"], ContractNotFoundError, "taken from the contracts folder"),
            ([None, "helper.py"], InvalidContractError, "has no class"),
            ([], InputError, "either"),
            (["Token", "a.py"], InputError, "either"),
        ]:
            with pytest.raises(kind, match=message):
                get_contract_factory(*arguments)

    def test_a_package_deploys_whole(self, any_network, project):
        project("contracts/pack/runner.json", '{"Depends": "py-genlayer-multi:test"}')
        project("contracts/pack/inner/__init__.py", "VALUE = 7")
        view = "    @gl.public.view\n    def get(self): return VALUE\n"
        imports = "from genlayer import *\nfrom .inner import VALUE\n"
        project("contracts/pack/__init__.py", imports + EMPTY.format("Pack") + view)
        assert get_contract_factory("Pack").deploy().get().call() == 7


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.partition("\n")[2], "has no runner header"),
        (lambda text: "\ufeff" + text, "byte order mark"),
        (lambda text: text.replace("\n", "\n# A token.\n", 1), "cannot read"),
    ],
)
def test_a_source_that_studio_refuses_is_refused(any_network, project, source, spoil, cause):
    project("contracts/token.py", spoil(source(EMPTY.format("Token"))))
    token = get_contract_factory("Token")
    with pytest.raises(DeploymentError, match=f"(?s)invalid_contract.*{cause}"):
        token.deploy()
    assert tx_execution_failed(token.deploy_contract_tx(), match_std_err="invalid_contract")


def test_failures_show_the_contracts_own_lines(embedded, factory, needs):
    contract = factory("""
        def __init__(self, *, divisor): 1 // divisor
        @gl.public.view
        def look(self): raise gl.vm.UserError("nothing to see")
    """)
    with pytest.raises(DeploymentError, match=r'(?s)contracts/c.py", line 5.*ZeroDivisionError'):
        contract.deploy(kwargs={"divisor": 0})
    with pytest.raises(needs("genlayer_py.exceptions").GenLayerError, match="nothing to see"):
        contract.deploy(kwargs={"divisor": 1}).look().call()


def test_a_missing_mock_is_no_failed_deploy(embedded, factory):
    asking = factory(
        "def __init__(self): gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt('?'))"
    )
    with pytest.raises(MockNotFoundError) as missing:
        asking.deploy()
    files = [str(entry.path) for entry in missing.traceback]
    assert files[-1].endswith("c.py")
    assert not [file for file in files if "genlayer_py" in file]


def test_misuse_is_refused_before_anything_is_sent(embedded, oracle, saying):
    contract, key = oracle().deploy(), "0x" + "ab" * 32
    bad_url = {"validators": [{"plugin_config": {"api_url": f"http://[{key}"}}]}
    validator = get_validator_factory().create_mock_validator({})

    def send(**options):
        return contract.note(args=["x"]).transact(**options)

    for misuse, kind, message in [
        (lambda: contract.nte, AttributeError, "Did you mean 'note'"),
        (lambda: contract.note("x"), InputError, r"as args=\[...\]"),
        (lambda: contract.note(args=["x"], value=1), InputError, "go to .transact"),
        (lambda: contract.note(args=["x"]).call(), InputError, "is a write: use .transact"),
        (lambda: contract.all().transact(), InputError, "is a view: use .call"),
        (lambda: contract.all() != [], InputError, "never called"),
        (lambda: bool(contract.note(args=["x"])), UnsentWriteError, "never sent"),
        (lambda: bool(contract.all), InputError, r"not its result. Write .*all\(...\).call"),
        (lambda: contract.note != 0, InputError, r"not its result. Write .*transact"),
        (lambda: setattr(validator, "times_out", 1), AttributeError, "times_out"),
        (lambda: contract.connect(key), InputError, "not a str"),
        (lambda: create_account(key + "0"), InputError, "64 hex digits"),
        (lambda: send(value=0.5), InputError, "whole number"),
        (lambda: send(wait_transaction_status="DONE"), InputError, "no transaction status"),
        (lambda: send(transaction_context={"validator": []}), InputError, "mean 'validators'"),
        (lambda: send(transaction_context={"genvm_datetime": "noon"}), InputError, "ISO 8601"),
        (lambda: send(transaction_context=bad_url), InputError, "api_url must be a URL"),
        (lambda: send(wait_retries=0), InputError, "wait_retries must be"),
        (lambda: send(wait_interval="1s"), InputError, "wait_interval must be"),
        (lambda: contract.all().call("final"), InputError, "or latest-final"),
        (lambda: tx_execution_failed({"status": "open"}), InputError, "takes the receipt"),
        (lambda: tx_execution_failed("0x12"), InputError, "takes the receipt"),
        (lambda: tx_execution_failed({}, match_std_err="("), InputError, "regular expression"),
    ]:
        with pytest.raises(kind, match=message) as refusal:
            misuse()
        assert "abab" not in str(refusal.value)
    assert (contract.all().call(), embedded.part(Session).take_unmet()) == ([], [])


def test_a_miswritten_call_is_not_taken_for_a_revert(embedded, oracle):
    contract = oracle().deploy()
    with suppress(Exception):
        contract.note("x")
    with suppress(Exception):
        contract.note("x", "y")
    with suppress(Exception):
        contract.note(args=["x"]).call()
    with suppress(InputError):
        contract.all().transact()

    assert len(embedded.take_swallowed()) == 3


def test_a_failure_that_nothing_checks_gets_a_notice(embedded, factory):
    contract = factory(
        """
        def __init__(self): pass
        @gl.public.write
        def refuse(self): raise gl.vm.UserError("no")
        """
    ).deploy()

    def notices():
        assert embedded.part(Session).take_unmet() == []
        return "".join(embedded.take_notices())

    assert contract.refuse().transact()
    assert "never read its receipt" in notices()
    tx_execution_succeeded(contract.refuse().transact())
    assert "tx_execution_succeeded was false, and nothing used that" in notices()

    assert not tx_execution_succeeded(contract.refuse().transact())
    assert contract.refuse().transact()["consensus_data"]
    assert notices() == ""


def test_a_read_before_a_writes_receipt_gets_a_notice(embedded, oracle):
    contract, client = oracle().deploy(), get_gl_client()
    client.write_contract(contract, "note", args=["a"])
    contract.all().call()
    assert "without waiting for its write" in "".join(embedded.take_notices())

    client.wait_for_transaction_receipt(client.write_contract(contract, "note", args=["b"]))
    assert (contract.all().call(), embedded.take_notices()) == (["a", "b"], {})


def test_an_attribute_that_does_nothing_gets_a_notice(embedded, oracle):
    contract = oracle().deploy()
    contract.account, contract.records = create_account(), []
    assert embedded.take_notices() == {}

    contract.sender = create_account()
    assert ".sender has no effect" in "".join(embedded.take_notices())


@pytest.mark.parametrize(
    ("llm_mocks", "web_mocks", "message"),
    [
        (None, None, "needs mock_llm_response"),
        ({"nondet_exec_promt": {}}, None, "Did you mean 'nondet_exec_prompt'"),
        ({"nondet_exec_prompt": {"a": 1}}, None, "text or JSON data"),
        ({"eq_principle_prompt_comparative": {"a": "false"}}, None, "True or False"),
        (None, {"https://a.example": {}}, "has no key"),
        (None, {"nondet_web_request": {"u": {"headers": {"a": "b"}}}}, "cannot have headers"),
        (None, {"nondet_web_request": {"u": {"body": b"\xff"}}}, "text only"),
    ],
)
def test_a_faulty_mock_is_refused_where_it_is_written(llm_mocks, web_mocks, message):
    with pytest.raises(InputError, match=message):
        get_validator_factory().batch_create_mock_validators(5, llm_mocks, web_mocks)


@pytest.mark.parametrize(
    ("receipt", "succeeded", "failed"),
    [
        ({"status_name": "FINALIZED", "result_name": "MAJORITY_AGREE"}, True, False),
        ({"status_name": "UNDETERMINED", "result_name": "MAJORITY_DISAGREE"}, False, True),
        ({"status_name": "FINALIZED", "result_name": "NO_MAJORITY"}, False, True),
        ({"status_name": "PROPOSING"}, False, False),
        ({"status": 1}, False, False),
        ({"status": 6}, False, True),
    ],
)
def test_success_needs_consensus_on_studio_and_on_a_testnet(receipt, succeeded, failed):
    studio = {"consensus_data": {"leader_receipt": [{"execution_result": "SUCCESS"}]}}
    testnet = {"consensus_data": {}, "tx_execution_result_name": "FINISHED_WITH_RETURN"}
    for shape in studio, testnet:
        assert tx_execution_succeeded(shape | receipt) is succeeded
        assert tx_execution_failed(shape | receipt) is failed
    assert not tx_execution_succeeded(receipt)


class TestSnapshots:
    def test_restore_goes_back_and_forth(self, any_network, oracle, saying):
        contract, client = oracle().deploy(), get_gl_client()
        first = take_snapshot()
        for _ in range(2):
            contract.ask(args=["?"]).transact(3, None, "FINALIZED", transaction_context=saying("a"))
            second = take_snapshot()
            assert contract.all().call("latest-final") == ["a"]
            first.restore()
            assert (contract.all().call(), client.get_balance(contract.address)) == ([], 0)
        second.restore()
        assert contract.all().call("latest-final") == ["a"]
        assert client.get_balance(contract.address) == 3
        with pytest.raises(InvalidSnapshotError, match="no snapshot 99"):
            type(first)(99).restore()

    def test_load_fixture_runs_once(self, any_network, oracle):
        ran = []

        def one():
            ran.append(1)
            return oracle().deploy()

        def two():
            ran.append(2)
            load_fixture(one).note(args=["two"]).transact()
            return oracle().deploy()

        load_fixture(one).note(args=["dirty"]).transact()
        assert load_fixture(one).all().call() == []
        load_fixture(two).note(args=["dirty"]).transact()
        assert (load_fixture(two).all().call(), ran) == ([], [1, 2])
        assert load_fixture(one).all().call() == []
        assert (load_fixture(two).all().call(), ran) == ([], [1, 2])
        with pytest.raises(FixtureAnonymousFunctionError):
            load_fixture(lambda: None)

    def test_each_test_gets_its_own_copy_of_the_result(self, embedded, oracle):
        def setup():
            return {"contracts": [oracle().deploy()]}

        load_fixture(setup)["contracts"].append("mine")
        embedded.end_test()
        assert len(load_fixture(setup)["contracts"]) == 1

    def test_one_set_up_does_not_take_away_anothers_contract(self, embedded, oracle):
        def early():
            return oracle().deploy()

        def late():
            return oracle().deploy()

        load_fixture(early)
        embedded.end_test()
        contracts = load_fixture(late), load_fixture(early)
        assert [contract.all().call() for contract in contracts] == [[], []]

    def test_a_checkpoint_covers_the_settings_and_the_trace(self, embedded, oracle):
        contract, active = oracle().deploy(), embedded.part(Session)
        restore = active.checkpoint()
        contract.note(args=["dirty"]).transact()
        active.client.provider.call("sim_setFinalityWindowTime", 0)
        restore()
        assert [call.action for call in active.calls()] == ["accounts[0] -> deploy Oracle()"]
        assert (
            contract.all().call(),
            active.client.provider.call("sim_getFinalityWindowTime"),
        ) == ([], 30)


class TestAnalyze:
    def test_one_mock_does_not_read_as_a_reliable_model(self, any_network, oracle, saying):
        stats = oracle().deploy().ask(args=["?"]).analyze(runs=4, transaction_context=saying("a"))
        assert (stats.answer_sources, stats.distinct_answers) == ({"mock": 4}, 1)
        assert "100.00% (4/4 consistent), but it rests on 1 distinct mocked answer" in str(stats)
        assert "the reliability of ask is no model's" in str(current_run().take_notices())
        (details,) = Path("artifacts/analysis").glob("*/ask_1.json")
        saved = json.loads(details.read_text())
        assert (saved["format"], saved["summary"]["total_runs"]) == (1, 4)
        assert [run["answers"][0]["text"] for run in saved["runs"]] == ["a"] * 4

    def test_details_of_a_later_format_are_left_alone(self, embedded, start_run, oracle):
        oracle().deploy().note(args=["x"]).analyze(runs=1)
        (details,) = Path("artifacts/analysis").glob("*/note_1.json")
        details.write_text('{"format": 2}')
        run = start_run()
        assert oracle().deploy().note(args=["x"]).analyze(runs=1).success_rate == 100
        assert details.read_text() == '{"format": 2}'
        assert "has format 2" in "".join(run.take_notices())

    def test_failures_and_messages_count_and_a_stored_zero_does_not(
        self, embedded, factory, saying
    ):
        contract = factory("""
            n: u8
            seen: TreeMap[str, bool]
            @gl.public.write
            def run(self):
                said = gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("?"))
                assert said != "crash"
                self.seen["yes" if said == "other" else "no"] = True
                if said == "zero": self.n = 0
                if said == "send": gl.get_contract_at(self.address).emit().run()
        """).deploy()
        context = saying("plain", "zero", "send", "other", "crash")
        stats = contract.run().analyze(runs=5, transaction_context=context)
        assert (stats.success_rate, stats.failed_runs, stats.server_error_runs) == (80, 1, 0)
        assert (stats.unique_states, stats.reliability_score, stats.distinct_answers) == (3, 40, 5)
        assert (
            contract.run().analyze(runs=2, transaction_context=saying("crash")).reliability_score
            == 0
        )

    def test_no_answer_is_an_error_and_no_statistic(self, embedded, oracle):
        contract = oracle().deploy()
        with pytest.raises(MockNotFoundError):
            contract.ask(args=["?"]).analyze(runs=3)
        with pytest.raises(InputError, match="1 or more runs"):
            contract.ask(args=["?"]).analyze(runs=0)

    def test_it_shows_progress(self, embedded, oracle, monkeypatch, capsys):
        monkeypatch.setattr("chainjig.core.progress._QUIET_SECONDS", 0)
        stats = oracle().deploy().note(args=["x"]).analyze(runs=2)
        assert "analyze note: 50%, run 1 of 2" in capsys.readouterr().err
        assert "asked no LLM" in str(stats)


class TestOtherNetworks:
    def test_one_that_is_down_offers_the_embedded_one(self, needs, start_run, closed_port, oracle):
        needs("genlayer_py")
        start_run(rpc_url=closed_port.replace("//", "//me:hunter2@") + "/v2/t0ken?key=s3cret")
        with pytest.raises(NetworkError) as failure:
            oracle().deploy()
        assert str(failure.value) == (
            f"The network localnet at {closed_port}/... could not be reached (Connection refused). "
            "Start it, with `chainjig studio` for one, or use --network embedded."
        )
        assert failure.value.__context__ is None

    def test_a_redirect_is_not_followed(self, needs, start_run, site):
        needs("genlayer_py")
        elsewhere = site(lambda _: (200, {}, ""))
        start_run(rpc_url=site(lambda _: (307, {"Location": elsewhere.url}, "Moved")).url)
        with pytest.raises(NetworkError, match="answered with HTTP status 307: Moved"):
            get_gl_client()
        assert elsewhere.requests == []

    @pytest.mark.parametrize("as_json", [True, False])
    def test_its_words_are_shown_as_text_with_no_key(self, needs, start_run, site, as_json):
        def answer(request):
            words = f"\x1b[2Jno such key: {quote(request.path, safe='')}"
            return 200, {}, json.dumps({"error": {"message": words}}) if as_json else words

        needs("genlayer_py")
        start_run(rpc_url=f"{site(answer).url}/v2/K3Y+0123456789")
        with pytest.raises(Exception, match=r"\\x1b\[2Jno such key") as failure:
            get_gl_client().get_block_number()
        assert "0123456789" not in str(failure.value)

    def test_a_real_studio_gets_only_its_own_calls(self, served, serve, start_run, oracle, saying):
        calls = []

        def studio(method, params, connection):
            calls.append((method, params))
            result = served[0].serve(method, params)
            if isinstance(result, dict):
                return {key: value for key, value in result.items() if "chainjig" not in key}
            return result

        start_run(network="studionet", rpc_url=serve(studio), nondet="record")
        contract = oracle().deploy()
        mocks = {"nondet_exec_prompt": {"5% (net)?": "a", "": "b"}}
        context = {"validators": [get_validator_factory().create_mock_validator(mocks)]}
        assert tx_execution_succeeded(
            contract.ask(args=["?"]).transact(transaction_context=context)
        )
        sent = [params for method, params in calls if method == "eth_sendRawTransaction"][-1][1]
        assert (
            "5%% %(net%)%?" in sent["validators"][0]["plugin_config"]["mock_response"]["response"]
        )
        stats = contract.ask(args=["?"]).analyze(runs=2, transaction_context=saying("a", "b"))
        assert (stats.answer_sources, stats.distinct_answers) == ({"mock": 2}, 2)
        with pytest.raises(UnsupportedError, match="timeout"):
            contract.ask(args=["?"]).transact(transaction_context=saying(None))
        with pytest.raises(InputError, match="no plugin and no plugin_config"):
            contract.ask(args=["?"]).analyze("openai", "gpt-4o", config={"temperature": 0})
        assert load_fixture(create_account) != load_fixture(create_account)
        assert not [name for name, _ in calls if "chainjig" in name or "fund" in name]
        assert "--nondet has no effect on studionet" in str(current_run().take_notices())

    def test_a_testnet_needs_no_studio_and_says_who_lacks_funds(
        self, serve, start_run, project, oracle, saying
    ):
        calls = []

        def testnet(method, params, connection):
            calls.append(method)
            if method == "eth_estimateGas":
                raise RpcError(3, "insufficient funds for gas + value")
            return {"eth_getBlockByNumber": {"baseFeePerGas": "0x1"}}.get(method, "0x0")

        project("gltest.config.yaml", f"networks:\n  testnet_bradbury:\n    accounts: [{'1' * 64}]")
        start_run(network="testnet_bradbury", rpc_url=serve(testnet))
        contract = oracle().build_contract("0x" + "22" * 20)
        assert (contract.all().read_only, contract.ask().read_only, calls) == (True, False, [])
        with pytest.raises(
            UnfundedAccountError, match=f"{create_account('1' * 64).address} cannot"
        ):
            contract.note(args=["x"]).transact()
        with pytest.raises(UnsupportedError, match="takes no transaction_context"):
            contract.ask(args=["?"]).transact(transaction_context=saying("a"))
        assert all(method.startswith("eth_") for method in calls)

    def test_a_read_spells_the_address_as_studio_needs_it(self, embedded, oracle, needs):
        address, config = oracle().deploy().address, get_general_config()
        contract = oracle().build_contract(address.lower())
        contract.note(args=["x"]).analyze(runs=1)
        assert (contract.all().call(), current_run().take_notices()) == ([], {})
        own = needs("genlayer_py").create_client(
            config.get_chain(), config.get_rpc_url(), create_account()
        )
        from genlayer_py.exceptions import GenLayerError

        with pytest.raises(GenLayerError, match=f"not found: .* checksummed {address}"):
            own.read_contract(address.lower(), "all")

    def test_a_client_of_the_tests_own_reaches_the_embedded_one(self, embedded, oracle, needs):
        contract, config = oracle().deploy(), get_general_config()
        own = needs("genlayer_py").create_client(
            config.get_chain(), config.get_rpc_url(), create_account()
        )
        own.write_contract(contract.address, "note", args=["from outside"])
        assert (contract.all().call(), config.get_network_name()) == (["from outside"], "embedded")


def test_without_the_extra_one_line_says_what_to_install(start_run, oracle, monkeypatch):
    start_run()
    monkeypatch.setitem(sys.modules, "genlayer_py", None)
    with pytest.raises(
        MissingExtraError, match=r"^Studio mode needs: pip install 'chainjig\[studio\] @ \S+'"
    ):
        oracle().deploy()


@pytest.mark.parametrize("argument", [1.5, {1: 2}])
def test_an_argument_that_is_not_calldata_says_what_is(embedded, oracle, argument):
    with pytest.raises(InputError, match=r"is not calldata: .*CalldataAddress"):
        oracle().deploy().note(args=[argument]).transact()


def test_threads_share_one_network_from_its_first_use(embedded, oracle, saying):
    factory = oracle()

    def work(number):
        contract = factory.deploy(account=create_account())
        for _ in range(3):
            contract.ask(args=["?"]).transact(transaction_context=saying(str(number)))
            contract.connect(None).note(args=["shared sender"]).transact(0, None, "FINALIZED")
        return contract.all().call()

    with ThreadPoolExecutor(4) as pool:
        said = list(pool.map(work, range(4)))
    assert said == [[str(number), "shared sender"] * 3 for number in range(4)]


@pytest.mark.parametrize("v03", [False, True])
def test_a_value_too_large_to_print_breaks_no_trace_or_report(embedded, factory, saying, v03):
    contract = factory(
        """
        @gl.public.view
        def grown(self, start): return start * 10
        @gl.public.write
        def refuse(self): raise gl.vm.UserError(10**5000)
        @gl.public.write
        def differ(self):
            grown = lambda: len(gl.nondet.exec_prompt("?")) * 10**5000
            gl.eq_principle.strict_eq(grown)
        """,
        v03=v03,
    ).deploy()
    assert contract.grown(args=[10**5000]).call() == 10**5001
    assert tx_execution_failed(contract.refuse().transact())
    network = embedded.part(Session).embedded
    with suppress(ValueError):
        # genlayer-py itself cannot write such a number into a receipt.
        contract.differ().transact(transaction_context=saying("a", "bb", "ccc"))
    receipt = network.call("eth_getTransactionByHash", [next(reversed(network.state.records))])
    assert "got <an int of 16," in receipt["chainjig_report"]
    trace = render_trace(embedded.part(Session).calls())
    assert "view C.grown(<an int of 16,610 bits>)  = <an int of 16,613 bits>" in trace
