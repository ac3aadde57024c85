# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

from genlayer import *


class Treasury(gl.Contract):
    owner: Address
    nominee: Address
    fee: u256
    paused: bool

    def __init__(self):
        self.owner = self.nominee = gl.message.sender_address

    def _only_owner(self) -> None:
        if gl.message.sender_address != self.owner:
            raise gl.vm.UserError("Only the owner")

    @gl.public.write.payable
    def donate(self) -> None:
        if self.paused:
            raise gl.vm.UserError("Paused")

    @gl.public.write
    def pause(self, paused: bool) -> None:
        self._only_owner()
        self.paused = paused

    @gl.public.write
    def set_fee(self, fee: u256) -> None:
        self._only_owner()
        self.fee = fee

    @gl.public.write
    def nominate(self, nominee: str) -> None:
        self.nominee = Address(nominee)

    @gl.public.write
    def accept(self) -> None:
        if gl.message.sender_address != self.nominee:
            raise gl.vm.UserError("Only the nominee")
        self.owner = self.nominee
