# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

from genlayer import *


class Escrow(gl.Contract):
    stage: str
    buyer: Address
    seller: Address
    paid_in: u256
    paid_out: u256
    price: u256

    def __init__(self):
        self.stage = "empty"

    def _require(self, stage: str, party: Address | None = None) -> None:
        if self.stage != stage:
            raise gl.vm.UserError("Not at that stage")
        if party is not None and gl.message.sender_address != party:
            raise gl.vm.UserError("Not that party")

    @gl.public.write
    def offer(self, buyer: Address, price: u256) -> None:
        self._require("empty")
        if buyer == gl.message.sender_address or price < 1000:
            raise gl.vm.UserError("No such deal")
        self.seller, self.buyer, self.price = gl.message.sender_address, buyer, price
        self.stage = "offered"

    @gl.public.write.payable
    def fund(self) -> None:
        self._require("offered", self.buyer)
        if gl.message.value != self.price:
            raise gl.vm.UserError("Pay the price")
        self.paid_in += self.price
        self.stage = "funded"

    @gl.public.write
    def ship(self) -> None:
        self._require("funded", self.seller)
        self.stage = "shipped"

    @gl.public.write
    def dispute(self) -> None:
        self._require("shipped", self.buyer)
        self.stage = "disputed"

    @gl.public.write
    def settle(self, refund: u256) -> None:
        self._require("disputed", self.seller)
        if not 0 <= refund <= self.price:
            raise gl.vm.UserError("No such refund")
        self.paid_out += refund + self.price
        self.stage = "empty"

    @gl.public.write
    def confirm(self) -> None:
        self._require("shipped", self.buyer)
        self.paid_out += self.price
        self.stage = "empty"

    @gl.public.write
    def cancel(self) -> None:
        if self.stage in ("funded", "shipped", "disputed"):
            self.paid_out += self.price
        self.stage = "empty"
