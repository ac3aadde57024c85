from genlayer import chain
from genlayer._values import Address as Address
from genlayer.chain import IAccount as IAccount
from genlayer.py.evm import *

class Account(chain.Account):
    def emit_call(self, value: int, data: bytes, /) -> None: ...
