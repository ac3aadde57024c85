# { "Depends": "py-genlayer:test" }

from genlayer import *


class Store(gl.Contract):
    number: u256
    entries: TreeMap[str, u256]

    def __init__(self, number: int):
        self.number = u256(number)

    @gl.public.write
    def set(self, number: int) -> None:
        self.number = u256(number)

    @gl.public.view
    def get(self) -> int:
        return self.number

    @gl.public.write
    def insert(self, key: str, number: int) -> None:
        self.entries[key] = u256(number)

    @gl.public.write
    def fill(self, start: int, count: int) -> None:
        for number in range(start, start + count):
            self.entries[f"key {number}"] = u256(number)

    @gl.public.view
    def size(self) -> int:
        return len(self.entries)
