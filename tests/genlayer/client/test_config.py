import codecs
import os

import pytest

from chainjig.core.errors import InputError
from chainjig.genlayer.client.session import session

KEY, OTHER_KEY = "0x00" + "ab" * 31, "0x" + "12" * 32
SPEC = """\
networks:
  default: localnet

  localnet:
    url: "http://127.0.0.1:4000/api"
    leader_only: false

  studionet:
    # Pre-configured

  testnet_asimov:
    accounts:
      - "${ACCOUNT_PRIVATE_KEY_1}"
      - "${ACCOUNT_PRIVATE_KEY_2}"
    from: "${ACCOUNT_PRIVATE_KEY_2}"

paths:
  contracts: "contracts"
  artifacts: "artifacts"

environment: .env
"""
ENV = f"ACCOUNT_PRIVATE_KEY_1={KEY}\nexport ACCOUNT_PRIVATE_KEY_2='{OTHER_KEY[2:]}' # note\n"


@pytest.fixture
def network(project, start_run):
    """Only reads the configuration: nothing is contacted."""

    def network(text=None, **options):
        if text is not None:
            project("gltest.config.yaml", text)
        start_run(**options)
        return session().config.network

    return network


def test_nothing_named_is_embedded(network):
    assert network().name == network("paths:\n  contracts: src\n").name == "embedded"
    assert network("networks:\n  studionet:\n").name == "embedded"


def test_a_misnamed_file_does_not_mean_embedded(project, network):
    project("gltest.config.yml", SPEC)
    with pytest.raises(InputError, match=r"Rename it to gltest\.config\.yaml"):
        network()


def test_each_network_has_its_own_url_whatever_the_chain_type(network, needs):
    from gltest_cli.config.general import get_general_config

    needs("genlayer_py")
    for name, url in ("localnet", "http://127.0.0.1:4000/api"), ("studionet", "https://studio."):
        network(network=name, chain_type="localnet")
        assert get_general_config().get_rpc_url().startswith(url)


def test_a_variable_is_needed_only_for_the_network_in_use(network):
    assert (network(SPEC).name, network(SPEC).url) == ("localnet", "http://127.0.0.1:4000/api")
    assert network(network="studionet").chain_type == "studionet"
    assert network(network="embedded").keys == ()
    with pytest.raises(InputError) as refusal:
        network(network="testnet_asimov")
    assert str(refusal.value) == (
        "gltest.config.yaml: networks.testnet_asimov.accounts[0] needs the variable "
        "ACCOUNT_PRIVATE_KEY_1, which is unset or empty. Set it in the environment, or in .env, "
        "which does not exist."
    )


@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()],
    ids=["plain", "BOM and CRLF"],
)
def test_keys_come_from_the_env_file(project, network, saved):
    project(".env", saved(ENV))
    testnet = network(saved(SPEC), network="testnet_asimov")
    assert (testnet.keys, testnet.default_key) == ((KEY, OTHER_KEY), OTHER_KEY)
    assert os.environ["ACCOUNT_PRIVATE_KEY_1"] == KEY
    assert KEY[4:] not in repr(testnet)
    session().run.cleanup.close()
    assert "ACCOUNT_PRIVATE_KEY_1" not in os.environ


@pytest.mark.parametrize("key", [KEY, KEY[2:], "0" + "7" * 63, "1" * 31 + "e" + "1" * 32])
def test_an_unquoted_key_keeps_its_digits(network, key):
    text = f"networks:\n  embedded:\n    accounts:\n      - {key}\n"
    assert network(text).keys == (f"0x{key[-64:]}",)


def test_options_go_before_the_file(network, tmp_path):
    custom = """
networks:
  default: mine
  mine: {id: 7, url: "http://127.0.0.1:1/", chain_type: studionet, default_wait_retries: 9}
"""
    mine = network(custom)
    assert (mine.id, mine.wait_interval, mine.wait_retries, mine.leader_only) == (7, 3000, 9, False)
    mine = network(
        rpc_url="http://127.0.0.1:2/",
        chain_type="localnet",
        default_wait_interval=0,
        leader_only=True,
        contracts_dir="custom/path",
    )
    assert (mine.url, mine.chain_type) == ("http://127.0.0.1:2/", "localnet")
    assert (mine.wait_interval, mine.leader_only) == (0, True)
    assert session().config.folder("contracts") == tmp_path / "custom/path"
    assert network("", rpc_url="http://127.0.0.1:2/").name == "localnet"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "network:\n",
            "gltest.config.yaml: the file has no key 'network'. Did you mean 'networks'",
        ),
        ("networks:\n  default:\n", "networks.default is empty"),
        ("- a\n", "the file must hold `key: value` lines"),
        ("networks:\n  localnet:\n    ulr: x\n", "networks.localnet has no key 'ulr'"),
        ("networks:\n  default: locanet\n", "networks.default names the unknown network 'locanet'"),
        ("networks:\n  embedded:\n    leader_only: 2\n", "leader_only must be one of true, false"),
        ("networks:\n  embedded:\n    default_wait_retries: -1\n", "must be a whole number"),
        ("networks:\n  default: x\n  x:\n", "networks.x.url is missing"),
        ("networks:\n  default: x\n  x:\n    url: http://h\n", "networks.x.chain_type is missing"),
        (f"networks:\n  default: x\n  x:\n    url: h/{KEY}\n", "networks.x.url must be a URL"),
        ("networks:\n  default: testnet_bradbury\n", "testnet_bradbury.accounts is missing"),
        (f"networks:\n  embedded:\n    accounts: {KEY}\n", "accounts must be a list"),
        (f"networks:\n  embedded:\n    accounts: [{KEY}0]\n", "and has 65 characters"),
        (
            f"networks:\n  embedded:\n    from: {KEY[:42]}\n",
            "from must be a private key.*an address",
        ),
        (f"networks:\n  embedded:\n    from: {'0' * 64}\n", "outside the range"),
        (f"networks:\n  embedded:\n    {KEY}: 1\n", "embedded has no key '<hidden>'"),
        (f'networks:\n  embedded:\n    from: "{KEY}\n', r"gltest.config.yaml:4: not valid YAML"),
        ("networks:\n\tdefault: x\n", "gltest.config.yaml:2: not valid YAML"),
        ("paths:\npaths:\n", "gltest.config.yaml:2: not valid YAML: the key paths appears twice"),
        (b"paths: \xff\n", "Save it as UTF-8"),
        pytest.param("#" * 2**21, "larger than 1 MB", id="huge"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause_and_no_value(network, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        network(text)
    assert "abababab" not in str(refusal.value)
    assert refusal.value.__context__ is None or refusal.value.__suppress_context__


def test_bad_env_files_and_options_are_named(project, network):
    for content, message in (ENV.encode("utf-16"), "UTF-16"), (f"A=1\n\nKEY {KEY}", r"\.env:3: "):
        project(".env", content)
        with pytest.raises(InputError, match=message):
            network()
    project(".env", "")
    for options, message in [
        ({"network": "studio"}, "Did you mean 'studionet'"),
        ({"network": "embedded", "rpc_url": "http://127.0.0.1:1"}, "takes no URL"),
        ({"chain_type": "studionet"}, "no chain type"),
        ({"rpc_url": "localhost:4000"}, "--rpc-url must be a URL"),
    ]:
        with pytest.raises(InputError, match=message):
            network(**options)


def test_a_test_can_ask_for_the_settings_and_move_the_folders(project, start_run, tmp_path):
    from gltest_cli.config.general import get_general_config

    project("gltest.config.yaml", "networks:\n  studionet:\n    default_wait_interval: 7\n")
    start_run(network="studionet", leader_only=True, default_wait_retries=2)
    config = get_general_config()
    assert (config.get_chain_type(), config.get_leader_only()) == ("studionet", True)
    assert (config.get_default_wait_interval(), config.get_default_wait_retries()) == (7, 2)
    assert (config.check_local_rpc(), config.check_studio_based_rpc()) == (False, True)
    assert config.get_artifacts_dir() == tmp_path / "artifacts"
    config.set_contracts_dir(tmp_path / "code")
    config.set_artifacts_dir(tmp_path / "out")
    assert (config.get_contracts_dir().name, config.get_artifacts_dir().name) == ("code", "out")
