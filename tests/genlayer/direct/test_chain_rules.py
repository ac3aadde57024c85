"""Eighteen ways in which genlayer-test passes a test that fails on the chain."""

import io

import pytest
from genlayer import Address, gl
from PIL import Image

from chainjig.genlayer import ConsensusError, InvalidContractError


def test_01_a_failed_call_keeps_no_write(contract):
    c = contract(
        """
        self.n += 1
        self.items.append("a")
        self.index["a"] = 1
        if arg:
            raise gl.vm.UserError("no") if arg == "user" else KeyError("crash")
        """,
        "n: u8; items: DynArray[str]; index: TreeMap[str, u8]",
    )
    for how, error in (("user", gl.vm.UserError), ("vm", KeyError)):
        with pytest.raises(error):
            c.run(how)
        assert (c.n, len(c.items), len(c.index)) == (0, 0, 0)
    c.run()
    assert (c.n, len(c.items), len(c.index)) == (1, 1, 1)


@pytest.mark.parametrize(
    "write",
    [
        "self.n = 1",
        "self.items.append(1)",
        "self.index.get_or_insert_default(1)",
        "gl.advanced.emit_raw_event([], {})",
        "gl.get_contract_at(self.address).emit().run()",
    ],
)
def test_02_a_view_cannot_change_anything(contract, write):
    c = contract(write, "n: u8; items: DynArray[u8]; index: TreeMap[u8, u8]", kind="view")
    with pytest.raises(SystemError, match=r"^6: forbidden .*read-only"):
        c.run()
    assert (c.n, len(c.items), len(c.index)) == (0, 0, 0)


def test_03_a_non_payable_method_refuses_value(contract, direct_vm):
    c = contract("self.n = 1", "n: u8")
    direct_vm.value = 5
    with direct_vm.expect_revert("non-payable method C.run with non-zero value 5"):
        c.run()
    assert (c.n, c.balance) == (0, 5)


@pytest.mark.parametrize("name", ["helper", "_helper"])
def test_03_an_undecorated_method_is_refused(contract, direct_vm, name):
    c = contract("pass", f"def {name}(self): return 1")
    with direct_vm.expect_revert(f"private method C.{name}"):
        getattr(c, name)()


def test_04_paying_credits_the_contract(contract, direct_vm):
    c = contract("return self.balance", kind="write.payable")
    direct_vm.value = 70
    assert [c.run(), c.run()] == [70, 140]
    assert direct_vm.balance_of(c.address) == 140


def test_04_a_contract_cannot_send_what_it_lacks(contract, direct_vm, direct_bob):
    c = contract("gl.get_contract_at(Address(arg)).emit_transfer(value=10**30)")
    with pytest.raises(SystemError, match=r"^7: inbalance"):
        c.run(direct_bob)
    assert direct_vm.balance_of(direct_bob) == 0


@pytest.mark.parametrize(
    "block",
    [
        "gl.vm.run_nondet(lambda: 1, lambda result: False)",
        "gl.vm.run_nondet_unsafe(lambda: 1, lambda result: False)",
        "gl.eq_principle.strict_eq(lambda: random.getrandbits(64))",
    ],
)
def test_05_disagreement_is_no_consensus(contract, block):
    c = contract(f"self.n = {block}", "n: u64", top="import random")
    with pytest.raises(ConsensusError):
        c.run()
    assert c.n == 0


@pytest.mark.parametrize("principle", ["strict_eq(ask)", "prompt_comparative(ask, 'alike')"])
def test_06_run_validator_votes_for_every_principle(contract, direct_vm, principle):
    c = contract(f"gl.eq_principle.{principle}", top="def ask(): return gl.nondet.exec_prompt('q')")
    direct_vm.mock_llm("q", "yes")
    c.run()
    assert direct_vm.run_validator() is True
    direct_vm.clear_mocks()
    direct_vm.mock_llm("q", "no")
    assert direct_vm.run_validator() is False


def test_07_the_non_comparative_result_is_the_llm_text(contract, direct_vm):
    c = contract(
        "return gl.eq_principle.prompt_non_comparative(lambda: arg, task='Sum up', criteria='Few')"
    )
    direct_vm.mock_llm("(?s)Sum up.*a long tale", "a tale")
    assert c.run("a long tale") == "a tale"


@pytest.mark.parametrize(
    ("inside", "error", "text"),
    [
        ("setattr(self, 'n', 1)", SystemError, "cannot write storage"),
        ("gl.eq_principle.strict_eq(lambda: 1)", SystemError, "cannot be nested"),
        ("1.5", TypeError, "not calldata encodable 1.5"),
    ],
)
def test_08_a_block_is_confined(contract, inside, error, text):
    c = contract(f"gl.eq_principle.strict_eq(lambda: {inside})", "n: u8")
    with pytest.raises(error, match=text):
        c.run()


def test_08_a_block_changes_only_its_own_copy(contract):
    c = contract("""
        seen = ["outside"]
        def leader():
            seen.append("inside")
            return seen
        return [gl.eq_principle.strict_eq(leader), seen]
    """)
    assert c.run() == [["outside", "inside"], ["outside"]]


@pytest.mark.parametrize(
    "call", ["exec_prompt('q')", "web.get('https://a.org')", "web.render('https://a.org')"]
)
def test_09_no_io_outside_a_block(contract, direct_vm, call):
    direct_vm.mock_llm("", "yes")
    direct_vm.mock_web("", {"body": "page"})
    with pytest.raises(SystemError, match="only inside a nondet block"):
        contract(f"gl.nondet.{call}").run()


def test_10_globals_and_undeclared_attributes_are_lost(contract):
    c = contract(
        """
        global count
        count += 1
        self.extra = getattr(self, "extra", 0) + 1
        return [count, self.extra]
        """,
        top="count = 0",
    )
    assert [c.run(), c.run()] == [[1, 1], [1, 1]]


@pytest.mark.parametrize(("value", "text"), [("[0.5]", "0.5: float"), ("{1: 2}", "not string")])
def test_11_an_unencodable_result_fails_the_call(contract, value, text):
    c = contract(f"self.n = 1\nreturn {value}", "n: u8")
    with pytest.raises(TypeError, match=rf"{text}.*C.run \(c1.py:6\) returned"):
        c.run()
    assert c.n == 0


def test_11_results_come_back_as_lists_and_dicts(contract):
    c = contract(
        "self.items.append(1)\nself.index['k'] = 2\nreturn (1, 2), self.items, self.index",
        "items: DynArray[u8]; index: TreeMap[str, u8]",
    )
    first = c.run()
    c.run()
    assert first == [[1, 2], [1], {"k": 2}]
    assert [type(part) for part in first] == [list, list, dict]


def test_12_a_text_prompt_gives_text_and_json_gives_data(contract, direct_vm):
    c = contract(
        "return gl.eq_principle.strict_eq("
        "lambda: repr(gl.nondet.exec_prompt('q', response_format=arg)))"
    )
    direct_vm.mock_llm("q", '{"score": 0.5}')
    assert c.run("text") == repr('{"score": 0.5}')
    assert c.run("json") == "{'score': '0.5'}"


def test_13_views_messages_and_events_take_effect(contract, direct_vm):
    target = contract(
        "self.n = arg\nStored(arg).emit()",
        "n: u8; @gl.public.view; def get(self): return self.n",
        top="class Stored(gl.Event):\n    def __init__(self, n, /): ...",
    )
    caller = contract("other = gl.get_contract_at(arg)\nother.emit().run(other.view().get() + 1)")
    caller.run(target.address)
    caller.run(target.address)
    assert target.get() == 2
    assert [event.blob for event in direct_vm.events] == [{"n": 1}, {"n": 2}]


def test_14_two_deploys_are_independent(contract, direct_deploy):
    first = contract("self.n += arg", "n: u8")
    second = direct_deploy("c1.py")
    first.run(1)
    second.run(5)
    assert (first.n, second.n) == (1, 5)
    assert first.address != second.address


def test_15_there_is_one_clock(contract, direct_vm):
    c = contract(
        "return [gl.message_raw['datetime'], datetime.now(UTC).isoformat(), int(time.time())]",
        top="import time\nfrom datetime import UTC, datetime",
    )
    direct_vm.warp("2030-01-01T02:00:00+02:00")
    assert c.run() == ["2030-01-01T00:00:00Z", "2030-01-01T00:00:00+00:00", 1893456000]


def test_16_random_is_deterministic(contract):
    c = contract("return random.getrandbits(64)", top="import random")
    assert c.run() == c.run()


def test_16_host_files_and_packages_are_out_of_reach(contract, project):
    secret = project("secret.txt", "key")
    with pytest.raises(FileNotFoundError):
        contract("return open(arg).read()").run(str(secret))
    with pytest.raises(InvalidContractError, match="No module named 'pytest'"):
        contract("pass", top="import pytest")


def test_16_a_missing_header_is_refused_with_the_line_to_paste(project, source, direct_deploy):
    bare = source("class C(gl.Contract):\n    def __init__(self): pass").partition("\n")[2]
    with pytest.raises(InvalidContractError, match=r"^bare\.py has no runner header") as refused:
        direct_deploy(project("bare.py", bare))
    header = str(refused.value).splitlines()[1]
    assert direct_deploy(project("bare.py", f"{header}\n\n{bare}")).balance == 0


def test_17_expect_revert_refuses_a_misspelt_method(contract, direct_vm):
    c = contract("pass")
    with pytest.raises(AttributeError, match="Did you mean 'run'"), direct_vm.expect_revert():
        c.rum()


def test_17_expect_revert_accepts_a_failed_assert(contract, direct_vm):
    c = contract("self.n = 1\nassert arg, 'need an argument'", "n: u8")
    with direct_vm.expect_revert("need an argument"):
        c.run()
    assert c.n == 0


def test_18_a_flat_web_mock_keeps_its_headers(contract, direct_vm):
    c = contract("return gl.eq_principle.strict_eq(lambda: gl.nondet.web.get(arg).headers)")
    direct_vm.mock_web("a.org", {"status": 200, "body": "", "headers": {"ETag": "v1"}})
    assert c.run("https://a.org") == {"etag": b"v1"}


def test_18_a_screenshot_is_an_image(contract, direct_vm):
    png = io.BytesIO()
    Image.new("RGB", (3, 2)).save(png, "PNG")
    c = contract("""
        def look():
            shot = gl.nondet.web.render(arg, mode="screenshot")
            return [shot.raw, shot.pil.size, gl.nondet.exec_prompt("What?", images=[shot])]
        return gl.eq_principle.strict_eq(look)
    """)
    direct_vm.mock_web("a.org", {"body": png.getvalue()})
    direct_vm.mock_llm("What", "Black")
    assert c.run("https://a.org") == [png.getvalue(), [3, 2], "Black"]


def test_18_the_root_has_the_code_and_its_locks(contract, tmp_path, direct_owner):
    c = contract("""
        root = gl.storage.Root.get()
        if arg:
            root.upgraders.get().append(arg)
        return [bytes(root.code.get()), len(root.locked_slots.get())]
    """)
    assert c.run() == [(tmp_path / "c1.py").read_bytes(), 4]
    with pytest.raises(SystemError, match="locked"):
        c.run(Address(direct_owner))
