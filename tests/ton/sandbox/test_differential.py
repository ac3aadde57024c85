"""The same random messages through chainjig, and through @ton/sandbox under Node.

For a longer hunt, set CHAINJIG_TEST_SEEDS to the number of scripts.
"""

import base64
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

from chainjig.ton import Address, Cell, ExternalRejected, begin_cell
from chainjig.ton.packages import sandbox_package

TOKEN = Path(__file__).parents[3] / "examples/ton/contracts/token"
SEEDS, STEPS = range(int(os.environ.get("CHAINJIG_TEST_SEEDS", "4"))), 120
NAMES = "alice", "bob", "carol"
START, YEAR, TON = 1_800_000_000, 365 * 86400, 10**9
FIELDS = "value bounced exit_code skipped action_code gas_used fees storage_fee forward_fees"


def raw(account):
    return getattr(account, "address", account).to_str(is_user_friendly=False)


def boc(cell):
    return base64.b64encode(cell.to_boc()).decode()


def describe(transaction):
    return {name: getattr(transaction, name) for name in FIELDS.split()} | {
        "to": raw(transaction.to),
        "logical_time": transaction.logical_time,
        "body": transaction.body.hash.hex(),
        "external_out": [message.body.hash.hex() for message in transaction.external_out],
    }


class Play:
    """Runs on our chain, and writes down each step for Node."""

    def __init__(self, ton, puppet_source, seed):
        ton.reset()
        ton.now = START
        # With a later version we would apply rules that the emulator, and so Node, lacks.
        ton.set_config_param(8, begin_cell().store_uint(0xC4 << 96 | 13 << 64 | 0x3EE, 104))
        self.ton, self.draw, self.steps, self.cascades, self.inits = (
            ton,
            random.Random(seed),
            [],
            [],
            {},
        )
        self.people = [ton.treasury(name) for name in NAMES]
        wallet_code = ton.compile(TOKEN / "wallet.tolk")
        self.minter = self.prepare(
            TOKEN / "minter.tolk", "MinterStorage", admin=self.people[0], walletCode=wallet_code
        )
        self.puppets = [
            self.prepare(puppet_source, "Storage", workchain=-(number == 3), id=number)
            for number in range(4)
        ]
        # Each treasury has a transaction before the clock moves, as those of Node have had.
        for sender, contract in zip(self.people * 2, [self.minter, *self.puppets], strict=False):
            self.send(sender, contract, Cell.empty(), TON, bounce=False, deploy=True)
        self.wallets = [ton.at(self.minter.get.walletAddress(p), wallet_code) for p in self.people]
        self.nobody = Address((0, self.draw.randbytes(32)))
        self.accounts = [*self.people, self.minter, *self.wallets, *self.puppets, self.nobody]
        for _ in range(STEPS):
            self.draw.choice([self.use_token, self.use_puppet, self.use_puppet, self.knock])()
            if self.draw.random() < 0.1:
                ton.now += self.draw.choice([1, 3600, YEAR // 12, YEAR])

    def prepare(self, source, storage, workchain=0, **fields):
        code = self.ton.compile(source)
        data = code.types[storage](**fields)
        contract = self.ton.prepare(code, data, workchain=workchain)
        self.inits[contract] = boc(code.code), boc(data.to_cell())
        return contract

    def send(self, sender, to, body, value=0, bounce=False, deploy=False):
        ton = self.ton
        ton.random_seed = seed = self.draw.randbytes(32)
        step = {"now": ton.now, "seed": seed.hex(), "to": raw(to), "value": value, "bounce": bounce}
        step["body"] = boc(body if isinstance(body, Cell) else body.to_cell())
        step |= {"sender": sender and sender.name, "init": self.inits[to] if deploy else None}
        self.steps.append(step)
        try:
            if sender:
                trace = sender.send(
                    to, body, value=value, bounce=bounce, deploy=deploy, check=False
                )
            else:
                trace = ton.send_external(to, body, deploy=deploy, check=False)
        except ExternalRejected:
            self.cascades.append("rejected")
        else:
            everything = filter(None, [trace.wallet_transaction, *trace.transactions])
            self.cascades.append(list(map(describe, everything)))

    def amount(self):
        return self.draw.randint(0, self.draw.choice([10**5, 10**7, 10**8, 10**8, TON, TON]))

    def use_token(self):
        pick, index = self.draw.choice, self.draw.randrange(len(NAMES))
        wallet, fields = (
            self.wallets[index],
            {"to": pick(self.people), "amount": pick([1, 40, 900])},
        )
        to, body, sender = pick(
            [
                (self.minter, self.minter.messages.Mint(**fields), self.people[0]),
                (wallet, wallet.messages.Transfer(**fields), self.people[index]),
                (wallet, wallet.messages.Transfer(**fields), pick(self.people)),
                (wallet, wallet.messages.SetOpen(open=pick([True, False])), self.people[index]),
            ]
        )
        self.send(sender, to, body, self.amount(), bounce=True)

    def order(self, depth=3):
        draw, pick, do = self.draw, self.draw.choice, self.puppets[0].messages
        if depth and draw.random() < 0.6:
            return do.Relay(
                to=pick(self.puppets * 3 + self.accounts),
                value=self.amount() * pick([1, 1, 1, 1, 50]),
                mode=pick([0, 1, 1, 2, 3, 16, 17, 64, 66, 128, 160]),
                bounce=draw.randrange(4),
                body=self.order(depth - 1),
                then=self.order(depth - 1) if draw.random() < 0.4 else None,
            )
        # Around the size at which a body no longer fits in its message's own cell.
        junk = begin_cell().store_bytes(draw.randbytes(draw.randint(0, 127)))
        for _ in range(pick([0, 0, 2, 3, 4])):
            junk.store_ref(Cell.empty())
        return pick(
            [
                do.Throw(code=draw.randint(0, 900), committed=draw.random() < 0.3),
                do.Note(first=draw.randrange(60000), count=draw.randrange(40)),
                do.Draw(),
                do.Log(topic=draw.getrandbits(32), text="é" * draw.randrange(150)),
                do.Burn(rounds=pick([10, 300, 3000])),
                do.Echo(left=draw.randrange(4)),
                do.Reserve(amount=self.amount() * 3, mode=pick([0, 2, 4, 16])),
                junk.end_cell(),
            ]
        )

    def use_puppet(self):
        pick = self.draw.choice
        sender, to, bounce = pick(self.people), pick(self.puppets), pick([True, False])
        self.send(sender, to, self.order(), self.amount(), bounce, self.draw.random() < 0.3)

    def knock(self):
        puppet, draw = self.draw.choice(self.puppets), self.draw.random
        body = puppet.messages.Outside(accept=draw() < 0.8, order=self.order())
        self.send(None, puppet, body, deploy=draw() < 0.2)

    def script(self):
        accounts = list(map(raw, self.accounts))
        script = {"now": START, "treasuries": NAMES, "steps": self.steps, "accounts": accounts}
        return script | {"config": self.ton._network.state.config.boc}

    def result(self):
        states = {
            raw(one): {
                "balance": one.balance,
                "frozen": one.status == "frozen",
                "data": one.data and one.data.hash.hex(),
            }
            for one in map(self.ton.account, self.accounts)
        }
        return {"cascades": self.cascades, "states": states}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_random_messages_give_what_ton_sandbox_gives(ton, puppet_source, tmp_path):
    sandbox = sandbox_package(tmp_path)
    packages = f"{sandbox.name}@{sandbox.version}", "@ton/core@0.63.1", "@ton/crypto@3.3.0"
    options = "--ignore-scripts", "--no-audit", "--no-package-lock", "--prefer-offline"
    run("npm", "install", *options, "--prefix", tmp_path, *packages)
    scripts, ours = [], []
    for seed in SEEDS:
        play = Play(ton, puppet_source, seed)
        scripts.append(play.script())
        ours.append(play.result())
        # Whatever happened, its report can be made.
        assert "FAILED" in ton.history()

    replay = shutil.copy(Path(__file__).with_name("replay.js"), tmp_path)
    theirs = json.loads(run("node", replay, input=json.dumps(scripts)))

    for seed, mine, reference in zip(SEEDS, ours, theirs, strict=True):
        for step, pair in enumerate(zip(mine["cascades"], reference["cascades"], strict=True)):
            assert pair[0] == pair[1], f"seed {seed}, step {step}"
        assert mine["states"] == reference["states"], f"seed {seed}"
    # The scripts must reach every kind of outcome, or their agreement says little.
    cascades = [cascade for result in ours for cascade in result["cascades"]]
    seen = [one for cascade in cascades if cascade != "rejected" for one in cascade]
    print(f"{len(seen):,} transactions, {cascades.count('rejected')} rejected messages")
    assert "rejected" in cascades
    assert {0, -14, 63, 504, 506} <= {one["exit_code"] for one in seen}
    assert {None, 0, 37} <= {one["action_code"] for one in seen}
    assert {None, "no state", "no gas"} <= {one["skipped"] for one in seen}
    for field in ("bounced", "storage_fee", "external_out"):
        assert any(one[field] for one in seen)
