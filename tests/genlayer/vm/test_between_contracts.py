import pytest
from Cryptodome.Hash import keccak
from genlayer import Address, gl

LOG = """
    class Log(gl.Contract):
        lines: DynArray[str]

        def __init__(self, first="start"):
            assert first != "bad"
            self.lines.append(first)

        @gl.public.write.payable
        def add(self, line, forward=None):
            assert line != "bad", "a bad line"
            self.lines.append(line)
            if forward:
                gl.get_contract_at(self.address).emit().add(forward)

        @gl.public.write.payable
        def __receive__(self):
            self.lines.append(f"received {gl.message.value}")

        @gl.public.view
        def context(self):
            return gl.message_raw
"""


def keccak256(data):
    return keccak.new(data=data, digest_bits=256).digest()


def test_a_view_keeps_the_sender_and_carries_no_value(deploy, contract, direct_vm, direct_owner):
    log = deploy(LOG)
    c = contract("return gl.get_contract_at(arg).view().context()", kind="write.payable")
    direct_vm.value = 5
    seen = c.run(log.address)
    assert (seen["sender_address"], seen["value"]) == (Address(direct_owner), 0)
    assert (seen["contract_address"], seen["stack"]) == (log.address, [c.address])
    assert gl.calldata.decode(seen["entry_data"]) == {"method": "context"}


def test_a_view_sees_only_committed_state(contract):
    relay = contract("return gl.get_contract_at(arg).view().get()", kind="view")
    c = contract(
        """
        self.index[len(self.index)] = 1
        own = gl.get_contract_at(self.address).view().get()
        return [own, gl.get_contract_at(arg).view().run(self.address), self.get()]
        """,
        "index: TreeMap[u8, u8]; @gl.public.view; def get(self): return list(self.index)",
    )
    assert c.run(relay.address) == [[], [], [0]]
    assert c.run(relay.address) == [[0], [0], [0, 1]]


def test_a_write_method_called_as_a_view_cannot_write(deploy, contract):
    log = deploy(LOG)
    with pytest.raises(SystemError, match="read-only"):
        contract("gl.get_contract_at(arg).view().add('x')").run(log.address)
    assert list(log.lines) == ["start"]


def test_a_view_of_an_empty_address_is_a_vm_error(contract, direct_bob):
    call = "gl.get_contract_at(Address(arg)).view().get()"
    c = contract(f"try: {call}\nexcept gl.vm.UserError as error: return error.message")
    assert c.run(direct_bob) == "vm error: invalid_contract"
    with pytest.raises(LookupError, match="no contract at 0x81"):
        contract(call).run(direct_bob)


def test_messages_arrive_after_the_call_and_those_on_acceptance_first(deploy, contract):
    log = deploy(LOG)
    c = contract("""
        log = gl.get_contract_at(arg)
        log.emit().add("one", forward="three")
        log.emit(on="accepted").add(line="two")
    """)
    c.run(log.address)
    assert list(log.lines) == ["start", "two", "one", "three"]


def test_a_message_comes_from_the_contract(contract, direct_owner):
    target = contract(
        "self.who = [gl.message.sender_address, gl.message.origin_address]",
        "who: DynArray[Address]",
    )
    c = contract("gl.get_contract_at(arg).emit().run()")
    c.run(target.address)
    assert list(target.who) == [c.address, Address(direct_owner)]


def test_a_failed_message_keeps_the_senders_changes_and_is_not_refunded(
    deploy, contract, direct_vm
):
    log = deploy(LOG)
    c = contract(
        """
        self.n = 1
        gl.get_contract_at(arg).emit(value=3).add("bad")
        gl.get_contract_at(arg).emit_transfer(value=4)
        """,
        "n: u8",
    )
    direct_vm.deal(c, 10)
    with pytest.raises(AssertionError, match="a bad line"):
        c.run(log.address)
    assert (c.n, c.balance, log.balance) == (1, 3, 7)
    assert list(log.lines) == ["start", "received 4"]


def test_a_failed_call_sends_nothing(deploy, contract, direct_vm):
    log = deploy(LOG)
    with direct_vm.expect_revert():
        contract("gl.get_contract_at(arg).emit().add('x')\n1 / 0").run(log.address)
    assert (list(log.lines), direct_vm.messages) == (["start"], [])


def test_the_balance_falls_with_each_send_and_a_wallet_gets_none(contract, direct_vm, direct_bob):
    c = contract("""
        seen = []
        try:
            while True:
                gl.get_contract_at(Address(arg)).emit_transfer(value=4)
                seen.append(self.balance)
        except SystemError:
            return seen
    """)
    direct_vm.deal(c, 10)
    assert c.run(direct_bob) == [6, 2]
    assert (c.balance, direct_vm.balance_of(direct_bob)) == (2, 0)
    assert "4 is lost. Pay an account through gl.evm.contract_interface" in direct_vm.trace()
    sent = [(m.kind, m.sender, m.to, m.value) for m in direct_vm.messages]
    assert sent == [("transfer", c.address, Address(direct_bob), 4)] * 2


@pytest.mark.parametrize(
    ("send", "error", "text"),
    [
        ("emit_transfer(value=0)", ValueError, "greater than 0"),
        ("emit(value=-1).m()", SystemError, "2: inval"),
        ("emit(value=1.0).m()", TypeError, "float"),
        ("emit(on='decided').m()", SystemError, "2: inval"),
        ("emit().m(1.5)", TypeError, "float"),
    ],
)
def test_a_malformed_message_fails_at_once(contract, send, error, text):
    with pytest.raises(error, match=text):
        contract(f"gl.get_contract_at(self.address).{send}").run()


def test_a_transfer_needs_a_receiver(contract, direct_vm):
    c = contract("gl.get_contract_at(self.address).emit_transfer(value=1)")
    direct_vm.deal(c, 1)
    with pytest.raises(ValueError, match="no public payable __receive__"):
        c.run()


def test_the_fallback_takes_unknown_methods_and_transfers(deploy, direct_vm):
    c = deploy("""
        class C(gl.Contract):
            def __init__(self): pass

            @gl.public.write.payable
            def __handle_undefined_method__(self, name, args, kwargs):
                return [name, args, kwargs, gl.message.value]
    """)
    direct_vm.value = 2
    assert c.anything(1, key=2) == ["anything", [1], {"key": 2}, 2]
    assert c.__handle_undefined_method__("", [], {}) == ["", [], {}, 2]


def test_a_test_can_make_a_plain_transfer(deploy, direct_vm):
    log = deploy(LOG)
    direct_vm.value = 2
    log.__receive__()
    assert (log.lines[-1], log.balance) == ("received 2", 2)


def test_a_contract_deploys_another(contract, source, direct_vm):
    factory = contract(
        "return gl.deploy_contract(code=arg[0], args=['made'], salt_nonce=arg[1], value=1)"
    )
    reader = contract("return gl.get_contract_at(arg).view().context()['contract_address']")
    direct_vm.deal(factory, 10)
    code = source(LOG).encode()
    salted = factory.run([code, 7])
    preimage = b"\x01" + factory.address.as_bytes + (7).to_bytes(32) + (1).to_bytes(32)
    assert salted.as_bytes == keccak256(preimage)[:20]
    assert (reader.run(salted), direct_vm.balance_of(salted)) == (salted, 1)

    assert factory.run([code, 0]) is None
    unsalted = direct_vm.messages[-1].to
    assert direct_vm.contract_at(unsalted).lines[0] == "made"
    with pytest.raises(ValueError, match="another salt_nonce"):
        factory.run([code, 7])


def test_event_topics(contract, direct_vm):
    c = contract(
        "Moved(self.address, arg, amount=3).emit()",
        top="class Moved(gl.Event):\n    def __init__(self, by, memo, /, **blob): ...",
    )
    c.run("x" * 40)
    (event,) = direct_vm.events
    assert (event.address, event.name) == (c.address, "Moved")
    assert event.blob == {"amount": 3, "by": c.address, "memo": "x" * 40}
    assert event.topics == [
        keccak256(b"Moved(by,memo)"),
        b"\x18" + c.address.as_bytes + bytes(11),
        keccak256(b"\xc4\x02" + b"x" * 40),
    ]


def test_event_values_pair_with_the_sorted_names(contract, direct_vm):
    top = "class E(gl.Event):\n    def __init__(self, z, a, /): ..."
    contract("E(1, 2).emit()", top=top).run()
    assert direct_vm.events[0].blob == {"a": 1, "z": 2}


def test_an_event_has_at_most_three_indexed_fields(contract):
    top = "class E(gl.Event):\n    def __init__(self, a, b, c, d, /): ..."
    with pytest.raises(SystemError, match="at most 4 topics"):
        contract("E(1, 2, 3, 4).emit()", top=top).run()
