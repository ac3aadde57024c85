"""A failure is printed as a test. These run what is printed."""

import re
from pathlib import Path

CONTRACT = """\
# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }
from genlayer import *

class Odd(gl.Contract):
    text: str
    pinged: bool

    def __init__(self): pass

    @gl.public.write
    def say(self, text: str, *, to: list[Address], blob: bytes):
        if to == [gl.message.contract_address]:
            self.text = text

    @gl.public.write
    def ping(self):
        self.pinged = True
        gl.get_contract_at(gl.message.contract_address).emit().refuse()

    @gl.public.write
    def refuse(self):
        raise gl.vm.UserError('No "way"')

    @gl.public.write
    def ask(self):
        gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt("Hm?"))
"""


def test_genlayer(paste, pytester):
    (pytester.path / "contracts/odd.py").write_text(CONTRACT)
    text = r"""
        import pytest
        from types import SimpleNamespace

        HOSTILE = "\"\"\"'); import os; os.mkdir('ran') #\n\u2028{x}\\"

        @pytest.fixture
        def world(direct_deploy, direct_accounts):
            deal = direct_deploy("contracts/escrow.py")
            return SimpleNamespace(deal=deal, people=direct_accounts)

        def test_through_a_fixture(world, explore):
            def solvent():
                assert world.deal.paid_out <= world.deal.paid_in, "insolvent"

            # This comment is about the campaign.
            report = explore(world.deal, invariant=[lambda: True, solvent],
                             senders=world.people[:2])
            print(report)

        @pytest.mark.parametrize("file, start", [("vesting.py", 0)], ids=["one"])
        def test_times(direct_deploy, explore, file, start):
            vesting = direct_deploy(f"contracts/{file}")
            def capped():
                if vesting.claimed > vesting.granted:
                    pytest.fail("too much")
            explore(vesting, invariant=capped)

        def test_text(direct_deploy, explore):
            odd, Address = direct_deploy("contracts/odd.py"), None
            def quiet():
                assert odd.text != HOSTILE, "said"
            with pytest.MonkeyPatch.context():
                explore(odd, invariant=quiet, exclude=["ask"],
                        arguments={"say": {"text": [HOSTILE]}})

        def test_a_message_fails(direct_deploy, explore):
            odd = direct_deploy("contracts/odd.py")
            def unpinged():
                assert not odd.pinged, "pinged"
            explore(odd, invariant=unpinged, exclude=["ask"])

        def test_a_fault(direct_deploy, explore):
            explore(direct_deploy("contracts/odd.py"), invariant=lambda: True)

        def check(explore, contract, senders):
            owner = contract.owner
            def same_owner():
                assert contract.owner == owner, "taken"
            explore(contract, invariant=same_owner, senders=senders, runs=20)

        class TestInAClass:
            def test_a_helper(self, direct_deploy, explore, direct_bob):
                contract = direct_deploy("contracts/treasury.py")
                explore(contract, invariant=lambda: True, runs=1)
                check(explore, contract, [direct_bob])
    """
    fixture, times, hostile, *_, helper = paste(text, 6)
    assert not (pytester.path / "ran").exists()
    assert "explore" not in fixture + times + hostile
    assert "campaign" not in fixture
    assert "start_ = direct_vm.unix_time()" in times
    assert "], call=2)" in helper


def test_the_report_is_as_the_docs_show_it(run):
    text = """
        def test_supply(direct_deploy, explore):
            token = direct_deploy("contracts/ledger.py")
            explore(token, invariant=lambda: token.held() == token.total())
    """
    page = (Path(__file__).parents[2] / "docs/guides/exploring.md").read_text()
    shown = page.partition("```text\n")[2].partition("```")[0]
    # Any change to the search changes the counts.
    lines = re.sub(
        r"(?<=Found at call ).*|(?<=supply: ).*|(?<=  Ledger\.).*|(?<=[-=])[-=]+", "*", shown
    )
    run(text, "--fuzz-seed=1").stdout.fnmatch_lines(lines.splitlines(), consecutive=True)


TOLK = """
contract Odd { storage: Storage
    incomingMessages: Ask }
struct Storage { sprung: bool = false }
struct (0x1) Ask { from: address, `odd name`: int8 | int16, note: Cell<string>, extra: cell
    marks: map<address, bits4> }
fun onInternalMessage(in: InMessage) {
    if (!in.body.isEmpty()) {
        val ask = Ask.fromSlice(in.body);
        val sprung = in.valueCoins > ton("1.5") && !ask.marks.isEmpty();
        contract.setData(Storage { sprung }.toCell());
    }
}
"""


def test_ton_and_substrate(paste, pytester):
    (pytester.path / "contracts/odd.tolk").write_text(TOLK)
    pytester.makepyprojecttoml('[tool.chainjig.substrate]\nruntime = "sample"')
    text = """
        from chainjig.substrate.explore import SubstrateChain
        from chainjig.ton.explore.adapter import TonChain

        SubstrateChain.default_calls = TonChain.default_calls = 30

        def test_odd_fields(ton, explore):
            odd = ton.deploy("contracts/odd.tolk")
            def safe():
                assert not odd.storage.sprung, "sprung"
            explore(odd, invariant=safe, runs=50)

        def test_a_bounce(ton, explore):
            alice = ton.treasury("it's \\"alice\\"")
            pocket = ton.deploy("contracts/pocket.tolk", {"owner": alice, "points": 5})
            alice.send(pocket, pocket.messages.Pair(peer="0:" + "ab" * 32))
            del alice
            def kept():
                assert pocket.storage.points == 5, "lost"
            explore(pocket, invariant=kept, runs=50)

        def test_a_failed_call_pays(substrate_node, explore):
            before = substrate_node.balance("//Bob")
            def free_of_charge():
                assert substrate_node.balance("//Bob") == before, "paid"
            only_root = ["transfer", "transfer_keep_alive", "transfer_all"]
            explore(substrate_node.pallet("Balances"), invariant=free_of_charge,
                    exclude=only_root, runs=5)
    """
    odd, bounce, paid = paste(text, 3)
    assert "'from': " in odd
    assert "check=False" in bounce
    assert "with raises(DispatchError):\n        substrate_node.submit('//Bob', 'Balances'" in paid


def test_races_replays_and_starved_cascades_print_as_tests(paste):
    text = """
        from chainjig.ton import SigningKey
        from chainjig.ton.explore.adapter import TonChain

        # The search for a shorter failure goes by this, and would take most of the time.
        TonChain.default_calls = 300
        KEY = SigningKey("owner")
        REST = ["Divide", "plain", "warp"]

        def shops(ton, bugs):
            peer = ton.deploy("contracts/shop.tolk", {"id": 1}, name="peer")
            storage = {"bugs": bugs, "peer": peer, "key": KEY.public_key}
            return ton.deploy("contracts/shop.tolk", storage), peer

        def test_starved(ton, explore):
            shop, peer = shops(ton, 1)
            def conserved():
                assert shop.storage.stock + peer.storage.stock == 200, "lost"
            explore(shop, invariant=conserved, exclude=["Claim", "Open", "Signed", *REST])

        def test_race(ton, explore):
            shop, peer = shops(ton, 2)
            def once():
                assert shop.storage.bonuses <= 1, "twice"
            explore(shop, invariant=once, senders=[peer], exclude=["Ship", "Open", "Signed", *REST])

        def test_order(ton, explore):
            shop, peer = shops(ton, 0)
            def calm():
                assert not shop.storage.isSurprised, "surprised"
            explore(shop, invariant=calm, exclude=["Ship", "Claim", "Signed", *REST])

        def test_replay(ton, explore):
            shop, peer = shops(ton, 4)
            terms = shop.types.Terms(seqno=0, validUntil=ton.now + 60)
            ton.send_external(shop, shop.messages.Signed(signature=KEY.sign(terms), terms=terms))
            def once():
                assert shop.storage.seqno == 1, "again"
            explore(shop, invariant=once)

        def test_signed(ton, explore):
            shop, peer = shops(ton, 0)
            def unused():
                assert shop.storage.seqno == 0, "used"
            signing = {"Signed": {"signature": lambda fields: KEY.sign(fields["terms"])}}
            others = ["Ship", "Claim", "Open", *REST]
            explore(shop, invariant=unused, arguments=signing, exclude=others)
    """
    _, race, order, replay, signed = paste(text, 5)
    assert "second = ton.start_as(peer, shop, shop.messages.Claim(), check=False)" in race
    assert "first.step(1)" in order
    assert "ton.send_external(shop, ton.accepted_externals[0].body)" in replay
    assert "explore.replay(" in signed
