"""Contracts with a planted bug each: its mend, an invariant, and the fewest steps to it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from chainjig.genlayer.direct.settings import address_bytes

CONTRACTS = Path(__file__).parent / "contracts"


class Case(NamedTuple):
    bug: str
    file: str
    #: Deploys the file, and gives the targets, the invariant, and the senders or None.
    deploy: Callable
    fewest: int
    #: A part of the source, and what mends it.
    mend: tuple[str, str]

    def mended(self, folder):
        text, path = (CONTRACTS / self.file).read_text(), Path(folder, self.file)
        assert text.count(self.mend[0]) == 1
        path.write_text(text.replace(*self.mend))
        return path


def ledger(vm, path):
    token = vm.deploy(path)
    return [token], lambda: token.held() == token.total(), None


def treasury(vm, path):
    contract = vm.deploy(path)
    owner = contract.owner
    return (
        [contract],
        lambda: contract.owner == owner,
        [address_bytes("alice"), address_bytes("bob")],
    )


def holds(condition):
    def deploy(vm, path):
        contract = vm.deploy(path)
        return [contract], lambda: condition(contract), None

    return deploy


def ton_holds(condition, **storage):
    def deploy(ton, path):
        owner = ton.treasury("owner")
        fields = {name: owner if value == "owner" else value for name, value in storage.items()}
        contract = ton.deploy(path, fields, sender=owner)
        return [contract], lambda: condition(contract.storage), None

    return deploy


def ton_treasury(ton, path):
    owner, alice, bob = map(ton.treasury, ("owner", "alice", "bob"))
    contract = ton.deploy(path, {"owner": owner, "nominee": owner})
    return [contract], lambda: contract.storage.owner == owner.address, [alice, bob]


def ton_pockets(ton, path):
    owners = [ton.treasury("alice"), ton.treasury("bob")]
    pockets = [ton.deploy(path, {"owner": owner, "points": 500}) for owner in owners]
    for owner, pocket, peer in zip(owners, pockets, pockets[::-1], strict=True):
        owner.send(pocket, pocket.messages.Pair(peer=peer))
    return pockets, lambda: sum(pocket.storage.points for pocket in pockets) == 1000, None


GENLAYER = [
    Case(
        "a self-transfer mints",
        "ledger.py",
        ledger,
        2,
        ("theirs + amount", "self.balances.get(to, 0) + amount"),
    ),
    Case(
        "a missing owner check",
        "treasury.py",
        treasury,
        2,
        ("self.nominee = Address(nominee)", "self._only_owner(); self.nominee = Address(nominee)"),
    ),
    Case(
        "a magic constant",
        "coupons.py",
        holds(lambda one: one.credit <= one.paid),
        1,
        ("self.credit += 1", "pass"),
    ),
    Case(
        "five ordered steps",
        "escrow.py",
        holds(lambda one: one.paid_out <= one.paid_in),
        5,
        ("refund + self.price", "self.price"),
    ),
    Case(
        "vesting that never ends",
        "vesting.py",
        holds(lambda one: one.claimed <= one.granted),
        3,
        ("(now() - self.start)", "min(now() - self.start, PERIOD)"),
    ),
]
TON = [
    Case(
        "a self-transfer mints",
        "ledger.tolk",
        ton_holds(lambda one: sum(one.balances.values()) == one.supply, owner="owner", balances={}),
        2,
        ("theirs + request", "storage.balanceOf(request.to) + request"),
    ),
    Case(
        "a missing owner check",
        "treasury.tolk",
        ton_treasury,
        2,
        ("storage.nominee = request", "assert (isOwner) throw 401; storage.nominee = request"),
    ),
    Case(
        "a magic constant",
        "coupons.tolk",
        ton_holds(lambda one: one.credit <= one.paid),
        1,
        ("storage.credit += 1;", "throw 402;"),
    ),
    Case(
        "five ordered steps",
        "escrow.tolk",
        ton_holds(lambda one: one.paidOut <= one.paidIn, seller="owner", buyer="owner"),
        5,
        ("request.refund + storage.price", "storage.price"),
    ),
    Case(
        "a lost bounce",
        "pocket.tolk",
        ton_pockets,
        2,
        ("(in.bouncedBody);", "(in.bouncedBody); storage.points += lost.amount;"),
    ),
]
