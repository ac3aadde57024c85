import pytest

from chainjig.core.errors import InputError
from chainjig.substrate import Node, UnknownNameError
from chainjig.substrate.scale.hashing import twox_128


@pytest.fixture(scope="module")
def sample():
    with Node("sample") as node:
        yield node, node.snapshot()


@pytest.fixture
def node(sample):
    sample[0].revert(sample[1])
    return sample[0]


def uncounted(node):
    accounts = [info["data"] for _, info in node.query_map("System", "Account")]
    return node.query("Balances", "TotalIssuance") - sum(
        a["free"] + a["reserved"] for a in accounts
    )


def test_a_true_invariant_about_balances_holds(node, search):
    before, head = uncounted(node), node.head
    summary = search(node.pallet("Balances"), invariant=lambda: uncounted(node) == before, runs=4)
    transfers = summary.methods["Balances.transfer"]
    assert 0 < transfers.reverts < transfers.calls
    assert "BadOrigin" in summary.methods["Balances.force_transfer"].reasons
    assert (node.head, node.trace()) == (head, "")


def test_a_false_one_is_refuted(node, failure):
    error = failure(node.pallet("Balances"), invariant=lambda: node.balance("//Newcomer") == 0)
    least = node.metadata.constant("Balances", "ExistentialDeposit")
    (fields,) = error.steps[0].values()
    assert (len(error.steps), fields["dest"], fields.get("value", least)) == (
        1,
        "//Newcomer",
        least,
    )


def test_root_is_a_sender(node, failure):
    issued = node.query("Balances", "TotalIssuance")
    error = failure(
        node.pallet("Balances"),
        invariant=lambda: node.query("Balances", "TotalIssuance") <= issued,
        senders=["//Alice", "root"],
    )
    assert [(name, step[name]["@sender"]) for step in error.steps for name in step] == [
        ("Balances.set_balance", "root")
    ]


def test_new_events_lead_on_to_later_calls(node, failure):
    def nothing_is_minted():
        return not any(asset["supply"] for _, asset in node.query_map("Assets", "Asset"))

    error = failure(node.pallet("Assets"), invariant=nothing_is_minted)
    assert [name for step in error.steps for name in step] == ["Assets.create", "Assets.mint"]


def test_nested_calls_and_deep_types_are_drawn(node, search):
    pallets = [node.pallet(name) for name in ("Utility", "Proxy", "Multisig", "PolkadotXcm")]
    methods = search(pallets, invariant=lambda: True, runs=6).methods
    assert sum(counts.calls > counts.reverts for counts in methods.values()) > 5


def test_bad_input(node, search):
    with pytest.raises(UnknownNameError, match="Did you mean 'Balances'"):
        node.pallet("Balance")
    with pytest.raises(InputError, match="A sender is"):
        search(node.pallet("Balances"), invariant=bool, senders=[node.metadata.address("//Bob")])
    with pytest.raises(InputError, match="nothing to explore"):
        search(node.pallet("Aura"), invariant=lambda: True)


def test_a_call_that_does_nothing_is_told_apart(node, search):
    # The first fee opens the account that collects fees, which has events of its own.
    node.submit("//Alice", "System", "remark", remark=b"")
    arguments = {
        "*": {"@sender": ["//Alice"], "value": [10**12]},
        "transfer": {"dest": ["//Alice"]},
        "transfer_keep_alive": {"dest": ["//Bob"]},
    }
    options = {"arguments": arguments, "exclude": ["transfer_all"], "runs": 1}
    methods = search(node.pallet("Balances"), invariant=lambda: True, **options).methods
    assert methods["Balances.transfer"].warning() == "NEVER HAD AN EFFECT"
    assert methods["Balances.transfer_keep_alive"].warning() is None


def test_a_write_with_no_event_is_seen(node):
    state, key = node.harness.backend.state_at(None), bytes(range(32))
    written = state.updated({None: {key: b"1"}}, 1)
    assert written.was_written(key[:16], state)
    assert not written.was_written(twox_128(b"Balances"), state)
