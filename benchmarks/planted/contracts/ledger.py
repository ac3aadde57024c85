# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

from genlayer import *


class Ledger(gl.Contract):
    owner: Address
    supply: u256
    balances: TreeMap[Address, u256]

    def __init__(self):
        self.owner = gl.message.sender_address

    @gl.public.write
    def mint(self, to: Address, amount: u256) -> None:
        if gl.message.sender_address != self.owner:
            raise gl.vm.UserError("Only the owner mints")
        self.supply += amount
        self.balances[to] = self.balances.get(to, 0) + amount

    @gl.public.write
    def burn(self, amount: u256) -> None:
        holder = gl.message.sender_address
        if not 0 < amount <= self.balances.get(holder, 0):
            raise gl.vm.UserError("Too few tokens")
        self.balances[holder] -= amount
        self.supply -= amount

    @gl.public.write
    def transfer(self, to: Address, amount: u256) -> None:
        holder = gl.message.sender_address
        mine, theirs = self.balances.get(holder, 0), self.balances.get(to, 0)
        if not 0 < amount <= mine:
            raise gl.vm.UserError("Too few tokens")
        self.balances[holder] = mine - amount
        self.balances[to] = theirs + amount

    @gl.public.view
    def held(self) -> int:
        return sum(self.balances.values())

    @gl.public.view
    def total(self) -> int:
        return self.supply
