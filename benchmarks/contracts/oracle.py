# { "Depends": "py-genlayer:test" }

from genlayer import *


class Oracle(gl.Contract):
    answer: str

    def __init__(self):
        pass

    @gl.public.write
    def ask(self, question: str) -> None:
        self.answer = gl.eq_principle.strict_eq(lambda: gl.nondet.exec_prompt(question))
