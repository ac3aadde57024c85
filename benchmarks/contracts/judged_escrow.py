# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

import json

from genlayer import *


@gl.evm.contract_interface
class Account:
    class View:
        pass

    class Write:
        pass


class Escrow(gl.Contract):
    """Pays the worker or the client, on an LLM's verdict."""

    client: Address
    worker: Address
    terms: str
    work: str
    ruling: str

    def __init__(self):
        pass

    @gl.public.write.payable
    def open(self, terms: str) -> None:
        self.client, self.terms = gl.message.sender_address, terms

    @gl.public.write
    def deliver(self, work: str) -> None:
        self.worker, self.work = gl.message.sender_address, work

    @gl.public.write
    def judge(self) -> None:
        prompt = f"Judge this work by its terms: {json.dumps([self.terms, self.work])}"

        def rule() -> dict:
            answer = gl.nondet.exec_prompt(prompt, response_format="json")
            verdict, score = answer["verdict"].upper(), int(answer["score"])
            return {"verdict": verdict, "score": score, "reason": answer["reason"]}

        def agrees(result) -> bool:
            if not isinstance(result, gl.vm.Return):
                return False
            theirs, own = result.calldata, rule()
            return theirs["verdict"] == own["verdict"] and abs(theirs["score"] - own["score"]) <= 10

        self.ruling = json.dumps(gl.vm.run_nondet_unsafe(rule, agrees))

    @gl.public.write
    def settle(self) -> None:
        is_approved = json.loads(self.ruling)["verdict"] == "APPROVE"
        Account(self.worker if is_approved else self.client).emit_transfer(value=self.balance)
