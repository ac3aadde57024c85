"""Direct mode and the embedded network follow one set of rules."""

import contextlib
import random

import pytest
from genlayer import Address

from chainjig import InputError
from chainjig.core.run import current_run
from chainjig.genlayer import ConsensusError, DirectVM, InvalidContractError, MockNotFoundError
from chainjig.genlayer.client import return_value
from chainjig.genlayer.client.session import session
from gltest import get_accounts, get_contract_factory, get_gl_client
from gltest.assertions import tx_execution_succeeded
from gltest.exceptions import DeploymentError

WALLETS = [Address(bytes([number]) * 20) for number in (1, 2)]
TOP = """
    import random

    @gl.evm.contract_interface
    class Wallet:
        class View: pass
        class Write: pass
"""
ACTOR = """
    log: {storage}DynArray[str]
    table: {storage}TreeMap[str, str]
    peers: {storage}DynArray[{address}]

    @gl.public.write
    def meet(self, peers):
        self.peers = peers

    @gl.public.view
    def dump(self):
        return [list(self.log), dict(self.table)]

    @gl.public.write
    def unpaid(self, steps):
        self.run(steps)

    @gl.public.write.payable
    def run(self, steps):
        self.log.append(f"got {{gl.message.value}}")
        for kind, key, peer, value, early, inner in steps:
            to, on = self.peers[peer], "{early}" if early else "finalized"
            if kind == "set":
                self.table[key] = str(len(self.log))
            elif kind == "drop":
                self.table.pop(key, None)
            elif kind == "revert":
                raise gl.vm.UserError("no")
            elif kind == "crash":
                self.log.append(self.table[key])
            elif kind == "read":
                self.log.append(gl.eq_principle.strict_eq(lambda: repr(self.dump())[-60:]))
            elif kind == "ask":
                self.log.append(gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(key)))
            elif kind == "toss":
                gl.eq_principle.strict_eq(lambda: random.randrange(4))
            elif kind == "view":
                self.log.append(str(len({at}(to).view().dump()[0])))
            elif kind == "pay":
                Wallet(to).emit_transfer(value=value)
            elif kind == "transfer":
                {at}(to).emit_transfer(value=value + 1, on=on)
            else:
                getattr({at}(to).emit(value=value, on=on), kind)(inner)
"""
V02 = {"storage": "", "address": "Address", "early": "accepted", "at": "gl.get_contract_at"}
V03 = {
    "storage": "gl.storage.",
    "address": "gl.Address",
    "early": "decided",
    "at": "gl.contract.get_at",
}
KINDS = {"set": 8, "drop": 3, "read": 5, "ask": 4, "pay": 4, "transfer": 4, "run": 9, "unpaid": 2}
KINDS |= {"view": 2, "revert": 1, "crash": 1, "toss": 0.3}
#: What each of five nodes answers to each prompt: all alike, a majority, and no majority.
ANSWERS = {"a": "yyyyy", "b": "ynyny", "c": "ynnyn"}


def draw_steps(rng, depth):
    return [
        [
            *rng.choices(list(KINDS), KINDS.values()),
            rng.choice("aabbc"),
            rng.choice([0, 0, 1, 1, 2, 2, 3, 4]),
            rng.choice([0, 0, 1, 7, 40]),
            rng.random() < 0.5,
            draw_steps(rng, depth - 1),
        ]
        for _ in range(rng.randint(1, 4) if depth else 0)
    ]


def finalize_all():
    records, client = session().embedded.state.records, get_gl_client()
    while waiting := [hash for hash, record in records.items() if not record.is_final]:
        client.provider.call("chainjig_finalize", waiting[0])


@pytest.mark.parametrize("seed", range(3))
def test_random_transactions_leave_the_same_storage_and_balances(embedded, factory, seed):
    rng, client, vm = random.Random(seed), get_gl_client(), DirectVM()
    factories = {
        "old": factory(ACTOR.format(**V02), "Old", TOP),
        "new": factory(ACTOR.format(**V03), "New", TOP, v03=True),
    }
    names = "old", "new", "old"
    networked = [factories[name].deploy() for name in names]
    direct = [vm.deploy(f"{name}.py") for name in names]
    for there, here in zip(networked, direct, strict=True):
        there.meet(args=[networked + WALLETS]).transact()
        here.meet(direct + WALLETS)
    senders = get_accounts()[:2]
    for sender in senders:
        vm.deal(sender, client.get_balance(sender))
    for prompt, answers in ANSWERS.items():
        vm.mock_llm(prompt, leader=answers[0], validators=list(answers[1:]))
    tables = [{key: said[node] for key, said in ANSWERS.items()} for node in range(5)]
    nodes = [{"plugin_config": {"mock_response": {"response": table}}} for table in tables]

    outcomes = set()
    for _ in range(25):
        target, vm.sender = rng.randrange(3), rng.choice(senders)
        method, value = rng.choice(["run"] * 5 + ["unpaid"]), rng.choice([0, 5, 60])
        steps = draw_steps(rng, 3)
        call = getattr(networked[target], method)(args=[steps], account=vm.sender)
        receipt = call.transact(value=value, transaction_context={"validators": nodes})
        outcomes.add(tx_execution_succeeded(receipt))
        finalize_all()
        with contextlib.suppress(ConsensusError, Exception):
            getattr(direct[target], method).with_value(value)(steps)

        assert [here.dump() for here in direct] == [there.dump().call() for there in networked]
        balances = [client.get_balance(holder) for holder in networked + WALLETS + senders]
        assert [vm.balance_of(holder) for holder in direct + WALLETS + senders] == balances
    assert outcomes == {True, False}


def test_the_setting_names_the_runner_that_a_build_step_adds(embedded, project, source, start_run):
    members = "def __init__(self): pass\n    @gl.public.write\n    def run(self): 1 / 0"
    header, _, bare = source(f"class C(gl.Contract):\n    {members}").partition("\n")
    project("contracts/c.py", bare)
    with pytest.raises(InvalidContractError, match=r"genlayer\.runner"):
        DirectVM().deploy("c.py")
    with pytest.raises(DeploymentError, match="no runner header"):
        get_contract_factory("C").deploy()

    project("pyproject.toml", '[tool.chainjig.genlayer]\nrunner = "1jb45"')
    start_run()
    with pytest.raises(InputError, match="runner must be a runner such as"):
        DirectVM().deploy("c.py")

    project("pyproject.toml", f"[tool.chainjig.genlayer]\nrunner = {header.split()[3]}")
    start_run().root /= "contracts"
    vm, built = DirectVM(), get_contract_factory("C")
    with vm.expect_revert():
        vm.deploy("c.py").run()
    assert vm.trace().endswith("c.py:5")
    assert built.contract_code == f"{header}\n\n{bare}"
    assert 'c.py", line 5' in str(built.deploy().run().transact())
    assert current_run().take_notices() == {}


def test_an_appeal_sees_the_storage_that_the_block_saw(embedded, factory):
    counter = factory("""
        n: u8

        @gl.public.write
        def bump(self):
            self.n += 1
            seen = gl.eq_principle.strict_eq(lambda: self.n)
            self.n += 10
            return {"seen": seen, "by": gl.message.sender_address}
    """).deploy()
    first, second = counter.bump().transact(), counter.bump().transact()
    appealed = counter.appeal(first["hash"])
    assert (appealed["num_of_rounds"], return_value(appealed)["seen"]) == ("2", 1)
    assert return_value(second)["seen"] == 12
    assert return_value(second)["by"].as_hex == get_accounts()[0].address


def test_a_write_that_failed_has_no_return_value(embedded, oracle, saying):
    receipt = oracle().deploy().ask(args=["?"]).transact(transaction_context=saying(*"ab"))
    with pytest.raises(InputError, match=r"returned nothing.*UNDETERMINED"):
        return_value(receipt)


def test_the_trace_tells_a_payment_from_a_loss(embedded, factory):
    payer = factory(ACTOR.format(**V02), "Old", TOP).deploy()
    payer.meet(args=[WALLETS]).transact()
    steps = [[kind, "", 0, 2, False, []] for kind in ("pay", "transfer")]
    payer.run(args=[steps]).transact(
        value=5, wait_transaction_status="FINALIZED", wait_triggered_transactions=True
    )
    paid, lost = (node.result for node in session().calls()[-1].children)
    assert paid == "FINALIZED, ok"
    assert lost.startswith("FINALIZED, failed: Contract 0x")
    assert lost.endswith("the value 3 is lost. Pay an account through gl.evm.contract_interface")


def test_a_swallowed_missing_answer_is_held_against_the_test(embedded, oracle):
    ask = oracle().deploy().ask
    with pytest.raises(MockNotFoundError):
        ask(args=["?"]).transact()
    with contextlib.suppress(Exception):
        ask(args=["?"]).transact()
    assert list(map(type, embedded.take_swallowed())) == [MockNotFoundError]
