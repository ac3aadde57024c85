from genlayer.py.calldata import *

class DataclassMixin(CalldataEncodable): ...

class Raw:
    data: bytes
    def __init__(self, data: bytes) -> None: ...
