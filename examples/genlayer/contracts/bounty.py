# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

import json

from genlayer import *


@gl.evm.contract_interface
class Account:
    class View:
        pass

    class Write:
        pass


class Bounty(gl.Contract):
    """Pays whoever first shows a web page that, in an LLM's opinion, completes the task."""

    task: str
    winner: Address
    is_open: bool
    pledges: TreeMap[Address, u256]

    def __init__(self, task: str):
        self.task = task
        self.is_open = True

    @gl.public.write.payable
    def pledge(self) -> None:
        backer, amount = gl.message.sender_address, gl.message.value
        if self.is_open:
            self.pledges[backer] = u256(self.pledges.get(backer, 0) + amount)
        else:  # A revert would keep the backer's money, so it is sent back.
            Account(backer).emit_transfer(value=amount)

    @gl.public.write
    def claim(self, url: str) -> None:
        if not self.is_open:
            raise gl.vm.UserError("The bounty is closed")
        # The SDK warns of a nondet block that captures storage, so it gets a copy.
        task = self.task

        def is_done() -> bool:
            # The claimant writes the page. As a JSON string, it cannot add lines to the prompt.
            page = json.dumps(gl.nondet.web.render(url, mode="text"))
            answer = gl.nondet.exec_prompt(
                f'Task: {task}\nPage: {page}\nIs the task done? Answer {{"done": true or false}}.',
                response_format="json",
            )
            return answer["done"] is True

        if not gl.eq_principle.strict_eq(is_done):
            raise gl.vm.UserError("The task is not done")
        self.is_open = False
        self.winner = gl.message.sender_address
        Account(self.winner).emit_transfer(value=self.balance)

    @gl.public.view
    def status(self) -> dict:
        return {"open": self.is_open, "reward": self.balance, "backers": len(self.pledges)}
