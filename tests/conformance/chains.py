"""Each chain fixture as a counter, so that one set of promises can be checked on all of them.

This becomes the conftest of a project, whose CHAIN variable chooses the fixture.
"""

import asyncio
import contextlib
import os
import uuid

import pytest
import requests

from chainjig import ChainjigError
from chainjig.substrate import Keypair
from chainjig.substrate.scale.extrinsics import Terms


class OwnChain:
    """A fixture whose object has the common methods itself."""

    def __init__(self, request):
        self.request, self.chain = request, request.getfixturevalue(os.environ["CHAIN"])

    def load_fixture(self, setup):
        return self.chain.load_fixture(setup)

    def snapshot(self):
        return self.chain.snapshot()

    def revert(self, snapshot):
        self.chain.revert(snapshot)

    def explore_with_a_stale_failure(self, target, **options):
        saved = self.request.path.parent / ".chainjig/failures" / self.request.path.name
        saved.mkdir(parents=True, exist_ok=True)
        stale = '{"format": 1, "failures": [{"inputs": [{"Gone": {}}]}]}'
        (saved / f"{self.request.node.name}.json").write_text(stale)
        explore = self.request.getfixturevalue("explore")
        explore(target, invariant=lambda: True, runs=2, **options)


class Direct(OwnChain):
    section, call = "GenLayer calls", "Counter.add(7)"
    notice = "no mock for GET https://down.example/"

    def deploy(self):
        return self.chain.deploy("contracts/counter.py")

    def add(self, counter, amount):
        counter.add(amount)

    def read(self, counter):
        return counter.current()

    def take_on_trust(self, counter):
        counter.look()


class Studio:
    section, call = "GenLayer Studio calls", "add(7)"
    notice = "render"

    def __init__(self, request):
        request.getfixturevalue("gl_client")

    def load_fixture(self, setup):
        from gltest.helpers import load_fixture

        return load_fixture(setup)

    def snapshot(self):
        from gltest.helpers import take_snapshot

        return take_snapshot()

    def revert(self, snapshot):
        snapshot.restore()

    def deploy(self):
        from gltest import get_contract_factory

        return get_contract_factory("Counter").deploy()

    def add(self, counter, amount):
        counter.add(args=[amount]).transact()

    def read(self, counter):
        return counter.current().call()

    def take_on_trust(self, counter):
        from gltest import get_validator_factory

        page = {"method": "GET", "status": 200, "body": "up"}
        mocks = {"nondet_web_request": {"https://down.example/": page}}
        validator = get_validator_factory().create_mock_validator(mock_web_response=mocks)
        counter.look().transact(transaction_context={"validators": [validator.to_dict()] * 5})


class Ton(OwnChain):
    section, call = "TON calls", "Increase"
    notice = "has a sequence that no longer fits"

    def deploy(self):
        storage = {"owner": self.chain.treasury("owner"), "count": 0}
        return self.chain.deploy("contracts/counter.tolk", storage)

    def add(self, counter, amount):
        self.chain.treasury("owner").send(counter, counter.messages.Increase(by=amount))

    def read(self, counter):
        return counter.get.current()

    def take_on_trust(self, counter):
        self.explore_with_a_stale_failure(counter)


class RealNode(OwnChain):
    section, call = "Substrate calls", "Balances.transfer_keep_alive"
    notice = Ton.notice
    unit = 10**12

    def deploy(self):
        return "//Zoe"

    def add(self, account, amount):
        value = amount * self.unit
        self.chain.submit("//Dave", "Balances", "transfer_keep_alive", dest=account, value=value)

    def read(self, account):
        return self.chain.balance(account) // self.unit

    def take_on_trust(self, account):
        self.explore_with_a_stale_failure(self.chain.pallet("Balances"))


class FakeNode(RealNode):
    """It records calls and applies none, so the count is that of what it has recorded."""

    notice = "A client's state_call failed"

    def request_over_http(self, method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        with requests.Session() as session:
            session.trust_env = False
            return session.post(self.chain.http_url, json=request).json()

    def add(self, account, amount):
        metadata, version = self.chain.metadata, self.chain.metadata.runtime_version
        params = {"dest": account, "value": amount * self.unit}
        call = metadata.encode_call("Balances", "transfer_keep_alive", params)
        terms = Terms(
            genesis_hash=bytes.fromhex(self.chain.genesis_hash[2:]),
            spec_version=version.spec_version,
            transaction_version=version.transaction_version,
            nonce=0,
        )
        # Each has a new signer, so that threads need not agree on a nonce.
        signed = metadata.extrinsics.sign(call, Keypair.from_uri(f"//{uuid.uuid4()}"), terms)
        assert "result" in self.request_over_http("author_submitExtrinsic", f"0x{signed.hex()}")

    def take_on_trust(self, account):
        self.request_over_http("state_call", "AuraApi_slot_duration", "0x")

    def read(self, account):
        return sum(call.params["value"] for call in self.calls()) // self.unit

    def calls(self):
        return [submission.call for submission in self.chain.submissions]


class FakeSubstrate(FakeNode):
    notice = "FakeSubstrate refused a query"

    def add(self, account, amount):
        async def send():
            dest = Keypair.from_uri(account).ss58_address
            params = {"dest": dest, "value": amount * self.unit}
            call = await self.chain.compose(("Balances", "transfer_keep_alive", params))
            await self.chain.submit(call, Keypair.from_uri("//Dave"))

        asyncio.run(send())

    def calls(self):
        return [call for call, *_ in self.chain.submissions]

    def take_on_trust(self, account):
        with contextlib.suppress(ChainjigError):
            asyncio.run(self.chain.query("System", "Nonsense"))


CHAINS = {
    "direct_vm": Direct,
    "gl_client": Studio,
    "ton": Ton,
    "substrate_node": RealNode,
    "fake_node": FakeNode,
    "fake_substrate": FakeSubstrate,
}


@pytest.fixture(autouse=True, name="chain")
def chosen_chain(request):
    return CHAINS[os.environ["CHAIN"]](request)
