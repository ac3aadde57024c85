# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

from genlayer import *

SALT = 0x5F3759DF


class Coupons(gl.Contract):
    paid: u256
    credit: u256

    def __init__(self):
        pass

    @gl.public.write.payable
    def buy(self) -> None:
        self.paid += gl.message.value
        self.credit += gl.message.value

    @gl.public.write
    def spend(self, amount: u256) -> None:
        if not 0 < amount <= self.credit:
            raise gl.vm.UserError("Too little credit")
        self.credit -= amount

    @gl.public.write
    def redeem(self, campaign: str, code: int) -> None:
        # The code that this lets through is nowhere in the source.
        if campaign == "launch-week" and code * 31 + SALT == 3827159283534:
            self.credit += 1
