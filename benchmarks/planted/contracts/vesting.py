# { "Depends": "py-genlayer:1jb45aa8ynh2a9c9xn3b7qqh8sm5q93hwfp7jqmwsfhh8jpz09h6" }

import datetime

from genlayer import *

PERIOD = 90 * 24 * 3600


def now() -> int:
    return int(datetime.datetime.now().timestamp())


class Vesting(gl.Contract):
    granted: u256
    claimed: u256
    start: u256

    def __init__(self):
        pass

    @gl.public.write
    def grant(self, amount: u256, start: u256) -> None:
        if self.granted or not 0 < amount < 10**24 or start <= now():
            raise gl.vm.UserError("No such grant")
        self.granted, self.start = amount, start

    @gl.public.write
    def claim(self) -> None:
        if not self.granted or now() < self.start:
            raise gl.vm.UserError("Nothing has vested")
        self.claimed = self.granted * (now() - self.start) // PERIOD
