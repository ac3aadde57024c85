"""A build's debug marks: what each tells of the source."""

from typing import Any, NamedTuple

from chainjig.ton.coverage.outline import outline_of
from chainjig.ton.coverage.placement import cells_of
from chainjig.ton.coverage.routes import Copy
from chainjig.ton.tolk.compiler import Compiled
from chainjig.ton.tolk.listing import read_listing
from chainjig.ton.tolk.syntax import Function, Node


class Sighting(NamedTuple):
    copy: Copy
    node: Node
    #: Whether it starts a call of `copy`.
    enters: bool = False
    #: Whether the next instruction is an `assert`'s throw.
    asserts: bool = False


class Marks:
    def __init__(self, compiled: Compiled) -> None:
        debug: Any = compiled.debug
        self._listing = read_listing(debug["fift"])
        self._files = {file["file_id"]: file["file_name"] for file in debug["files"]}
        self._sources = compiled.sources
        self.sightings: dict[int, list[Sighting]] = {}
        self._read(debug["marks"], debug["functions"])
        self.cells = cells_of(compiled, self._listing)

    def _locate(self, where: list[int]) -> tuple[str, Function, Node | None] | None:
        path = self._files[where[0]]
        if path.startswith("@"):
            return None
        found = outline_of(self._sources[path]).locate(where[1], where[2])
        return found and (path, *found)

    def _read(self, marks: list[dict[str, Any]], names: list[list[int]]) -> None:
        # The function being compiled, then those being inlined, each with its index.
        copies: list[tuple[int, Copy | None]] = []
        for mark in marks:
            number, kind = mark["mark_id"], mark["kind"]
            if kind == "enter_fun" and not mark["is_inlined"]:
                copies.clear()
            # An inlined function's first mark has the place of its call.
            here = self._sight(mark, copies) if "range" in mark else None
            if kind == "leave_fun" and len(copies) > 1 and copies[-1][0] == mark["f_idx"]:
                copies.pop()
            elif kind == "enter_fun" and not mark["is_builtin"]:
                found = self._locate(names[mark["f_idx"]])
                copy = found and Copy(found[0], outline_of(self._sources[found[0]]), found[1])
                copies.append((mark["f_idx"], copy))
                if copy and number in self._listing.instructions:
                    entry = Sighting(copy, copy.function.body, enters=True)
                    self.sightings.setdefault(number, []).append(entry)
                elif copy and here:
                    here.copy.silent.setdefault(here.node, []).append(copy)

    def _sight(
        self, mark: dict[str, Any], copies: list[tuple[int, Copy | None]]
    ) -> Sighting | None:
        found = self._locate(mark["range"])
        if found is None or (node := found[2]) is None:
            return None
        homes = (at for at, (_, one) in enumerate(copies) if one and one.function is found[1])
        if (home := max(homes, default=None)) is None:
            return None
        copy = copies[home][1]
        assert copy is not None
        if node is copy.function.body:
            # Its closing brace, for any `return;`.
            return None
        instruction = self._listing.instructions.get(mark["mark_id"])
        asserts = node.kind == "assert" and "THROW" in (instruction or "")
        sighting = Sighting(copy, node, asserts=asserts)
        copy.marked.add(node)
        if instruction is not None:
            copy.visible.add(node)
            self.sightings[mark["mark_id"]] = [sighting]
            if instruction.endswith("<{"):
                copy.deciding.add(node)
        return sighting
