"""An escrow whose block each test writes, and an audit of what the test does with it."""

import inspect
from textwrap import dedent, indent

import pytest

from chainjig.genlayer.audit.auditor import audit
from chainjig.genlayer.audit.sources import Project
from chainjig.genlayer.audit.tape import Recorder, TapingLedger
from chainjig.genlayer.direct.ledger import Ledgers
from gltest.direct import VMContext, create_address

ESCROW = """
import json
from dataclasses import dataclass
{imports}

@gl.evm.contract_interface
class Account:
    class View: pass
    class Write: pass

class Escrow({base}):
    client: Address
    worker: Address
    terms: str
    work: str
    verdict: str
    score: u256
    reason: str
    notes: TreeMap[str, DynArray[str]]

    def __init__(self): pass

    @gl.public.write.payable
    def open(self, terms: str):
        self.client, self.terms = gl.message.sender_address, terms

    @gl.public.write
    def deliver(self, work: str):
        self.worker, self.work = gl.message.sender_address, work

    @gl.public.write
    def judge(self):
        terms, work = self.terms, self.work
        def leader():
{leader}
        def validator(result):
{validator}
        result = {block}
{store}

    @gl.public.write
    def settle(self):
        winner = self.worker if self.verdict == "APPROVE" else self.client
        Account(winner).emit_transfer(value=self.balance)
"""
LEADER = """
answer = gl.nondet.exec_prompt("Judge " + json.dumps([terms, work]), response_format="json")
verdict = answer["verdict"].upper()
if verdict not in ("APPROVE", "REJECT"):
    raise gl.vm.UserError("no verdict")
return {"verdict": verdict, "score": int(answer["score"]), "reason": answer["reason"]}
"""
VALIDATOR = """
if not isinstance(result, gl.vm.Return):
    return {on_error}
theirs, own = result.calldata, leader()
return {vote}
"""
VOTE = 'theirs["verdict"] == own["verdict"] and abs(theirs["score"] - own["score"]) <= 10'
STORE = (
    'self.verdict, self.score, self.reason = result["verdict"], result["score"], result["reason"]'
)
V03_IMPORTS = "from genlayer.types import *\nfrom genlayer.storage import DynArray, TreeMap"


class Bench:
    def __init__(self, run, project, source):
        self._run, self._project, self._source = run, project, source
        self.recorder = Recorder()
        self.recorder.start("test_it.py::test_it")
        run.part(Ledgers).kind = lambda: TapingLedger(self.recorder)
        self.vm = VMContext()

    def write(self, *, vote=VOTE, on_error="False", v03=False, **parts):
        """Write the escrow, which is sound but for the parts that are given."""
        usual = {"leader": LEADER, "validator": VALIDATOR.format(vote=vote, on_error=on_error)}
        parts = usual | {"store": STORE} | parts
        runner = "run_nondet" if v03 else "run_nondet_unsafe"
        text = ESCROW.format(
            imports=(V03_IMPORTS if v03 else "") + parts.get("top", ""),
            base="gl.contract.Contract" if v03 else "gl.Contract",
            leader=indent(dedent(parts["leader"]).strip(), " " * 12),
            validator=indent(dedent(parts["validator"]).strip(), " " * 12),
            block=parts.get("block", f"gl.vm.{runner}(leader, validator)"),
            store=indent(dedent(parts["store"]).strip(), " " * 8),
        )
        self.path = self._project("contracts/escrow.py", self._source(text, v03))

    def delivered(self, path="contracts/escrow.py"):
        """Deploy an escrow that holds 100 of Alice's for Bob's work."""
        escrow = self.vm.deploy(path)
        with self.vm.prank(create_address("alice")):
            escrow.open.with_value(100)("Write the docs")
        with self.vm.prank(create_address("bob")):
            escrow.deliver("Here are the docs")
        return escrow

    def deal(self, **answer):
        """Take a deal to its end, with an answer that approves unless it is told otherwise."""
        escrow = self.delivered()
        self.vm.mock_llm("Judge", self.answer(**answer), replace=True)
        escrow.judge()
        escrow.settle()

    def answer(self, **fields):
        return {"verdict": "APPROVE", "score": 80, "reason": "It is all there"} | fields

    def audit(self):
        """Give the findings' probes, fields and ranks. Each one's test must fail."""
        self.recorder.keep()
        self.recorder.start(None)
        root = self._run.root
        self.findings, self.summary = audit(self.recorder.tapes(), Project(root, root))
        assert not [part for part in self.summary.skipped if "audit failed" in part.reason]
        self.failures = [self.failure_of(finding) for finding in self.findings]
        assert None not in self.failures
        return [(finding.probe, finding.field, finding.rank) for finding in self.findings]

    def failure_of(self, finding):
        """Run a finding's test, and give the name of what it raised."""
        names = {}
        exec(finding.test, names)
        [test] = filter(inspect.isfunction, names.values())
        fixtures = {"direct_vm": VMContext(), "tmp_path": self._run.root}
        try:
            test(*(fixtures[name] for name in inspect.signature(test).parameters))
        except Exception as error:
            return type(error).__name__
        return None

    def notes(self, kind):
        return [note.field for note in self.summary.notes if note.kind == kind]

    def line(self, finding):
        return self.path.read_text().splitlines()[finding.line - 1].strip()


@pytest.fixture
def bench(start_run, project, source):
    return Bench(start_run(), project, source)
