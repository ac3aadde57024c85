"""What differs between two runtimes, by the structure of their types and not by their numbers."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from chainjig.core.errors import shorten
from chainjig.substrate.metadata import Metadata
from chainjig.substrate.scale.codec import key_types
from chainjig.substrate.scale.model import ApiMethod, Constant, Extension, Pallet, StorageItem
from chainjig.substrate.scale.registry import Field, Shape, Variant

#: The shapes that hold every call or event, each of which is compared on its own.
_WHOLES = (Shape.CALL, Shape.EVENT)

T = TypeVar("T")


class Change(NamedTuple):
    """One call, storage item or other part of a runtime that differs in the next."""

    kind: str
    name: str
    #: What happened to it: `added`, `removed` or `changed`.
    change: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = f": {'; '.join(self.details)}" if self.details else ""
        return f"{self.change:<7} {self.kind} {self.name}{details}"


def diff(old: Metadata, new: Metadata) -> list[Change]:
    """Give all the changes from one runtime's metadata to another's, by kind and name."""
    return sorted(_Comparison(old, new).changes())


def summary(old: Metadata, new: Metadata, changes: Sequence[Change]) -> str:
    """Give one line with both versions, and how many changes there are of each kind."""
    tally = Counter((change.kind, change.change) for change in changes)
    counts = ", ".join(f"{kind}: {n} {how}" for (kind, how), n in sorted(tally.items()))
    return f"{old.runtime_version} to {new.runtime_version}; {counts or 'no change'}"


def _flat(groups: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    return {f"{owner}.{name}": item for owner in groups for name, item in groups[owner].items()}


def _moved(what: str, old: object, new: object) -> Iterator[str]:
    if old != new:
        yield f"{what} changed from {shorten(str(old), 80)} to {shorten(str(new), 80)}"


class _Comparison:
    def __init__(self, old: Metadata, new: Metadata) -> None:
        self._old, self._new = old, new
        self._equal: set[tuple[int, int]] = set()
        self._assumed: set[tuple[int, int]] = set()

    def changes(self) -> Iterator[Change]:
        old, new = self._old, self._new

        def members(of: Callable[[Metadata, Pallet], Mapping[str, T]]) -> list[dict[str, T]]:
            return [_flat({n: of(m, p) for n, p in m.pallets.items()}) for m in (old, new)]

        yield from _changes("call", members(lambda m, p: m.variants(p.calls_type)), self._variant)
        yield from _changes("event", members(lambda m, p: m.variants(p.events_type)), self._variant)
        yield from _changes("error", members(lambda m, p: m.variants(p.errors_type)), self._variant)
        yield from _changes("storage", members(lambda _, p: p.storage), self._storage)
        yield from _changes("constant", members(lambda _, p: p.constants), self._constant)
        # Version 14 does not list them, which is not to say that they are gone.
        if min(old.version, new.version) > 14:
            methods = [_flat({n: api.methods for n, api in m.apis.items()}) for m in (old, new)]
            yield from _changes("runtime_api", methods, self._method)
        yield from _changes("pallet", (old.pallets, new.pallets), _pallet)
        before, after = ({e.name: e for e in m.model.extrinsic.extensions} for m in (old, new))
        yield from _changes("extension", (before, after), self._extension)
        order = (
            [name for name in before if name in after],
            [name for name in after if name in before],
        )
        if layout := (*self._extrinsic(), *_moved("the order of its extensions", *order)):
            yield Change("extrinsic", "format", "changed", layout)

    def _extrinsic(self) -> Iterator[str]:
        old, new = self._old.model.extrinsic, self._new.model.extrinsic
        yield from _moved("version", old.version, new.version)
        for part in ("address", "signature"):
            types = [getattr(side, f"{part}_type") for side in (old, new)]
            if None not in types:
                yield from self._type(part, *types)

    def _extension(self, old: Extension, new: Extension) -> Iterator[str]:
        yield from self._type("what it carries", old.explicit_type, new.explicit_type)
        yield from self._type("what it signs", old.implicit_type, new.implicit_type)

    def _variant(self, old: Variant, new: Variant) -> Iterator[str]:
        yield from _moved("index", old.number, new.number)
        yield from self._fields("", old.fields, new.fields, self._type)

    def _method(self, old: ApiMethod, new: ApiMethod) -> Iterator[str]:
        yield from self._fields("", old.inputs, new.inputs, self._type)
        yield from self._type("result", old.output, new.output)

    def _constant(self, old: Constant, new: Constant) -> Iterator[str]:
        retyped = list(self._type("type", old.type, new.type))
        yield from retyped
        # The version is another at every upgrade.
        if not retyped and self._old.registry.name(old.type) != "RuntimeVersion":
            yield from self._value("value", (old.type, old.value), (new.type, new.value))

    def _storage(self, old: StorageItem, new: StorageItem) -> Iterator[str]:
        before, after = key_types(self._old.registry, old), key_types(self._new.registry, new)
        if len(before) != len(after):
            sides = (self._old, before), (self._new, after)
            names = (f"({', '.join(map(m.registry.name, keys))})" for m, keys in sides)
            yield from _moved("keys", *names)
        else:
            for index, pair in enumerate(zip(before, after, strict=True)):
                yield from self._type("key" if len(before) == 1 else f"key {index}", *pair)
            yield from _moved("hashers", *([h.name for h in item.hashers] for item in (old, new)))
        retyped = list(self._type("value", old.value_type, new.value_type))
        yield from retyped
        if old.has_default != new.has_default:
            yield f"an absent entry now reads as {'a default' if new.has_default else 'None'}"
        elif old.has_default and (not retyped or old.default != new.default):
            defaults = (old.value_type, old.default), (new.value_type, new.default)
            yield from self._value("default", *defaults)

    def _value(self, what: str, old: tuple[int, bytes], new: tuple[int, bytes]) -> Iterator[str]:
        if old[1] != new[1]:
            try:
                yield from _moved(what, self._old.decode(*old), self._new.decode(*new))
            except ValueError:
                yield from _moved(what, old[1].hex(), new[1].hex())

    def _fields(
        self,
        path: str,
        old: Sequence[Field],
        new: Sequence[Field],
        compare: Callable[[str, int, int], Iterator[str]],
    ) -> Iterator[str]:
        dot = f"{path}." if path else ""
        before, after = ({f.name or str(i): f.type for i, f in enumerate(s)} for s in (old, new))
        yield from (f"{dot}{name} was removed" for name in before if name not in after)
        yield from (f"{dot}{name} was added" for name in after if name not in before)
        if before.keys() == after.keys():
            yield from _moved(f"the order of {path or 'its fields'}", list(before), list(after))
        for name in (name for name in before if name in after):
            yield from compare(
                path if path and list(before) == ["0"] else dot + name, before[name], after[name]
            )

    def _type(self, path: str, old: int, new: int) -> Iterator[str]:
        """Describe the first difference between two types, if they have one."""
        # Types that hold each other are equal only if nothing at all in them differs.
        self._assumed = set()
        if difference := next(self._differences(path, old, new), None):
            yield difference
        else:
            self._equal |= self._assumed

    def _differences(self, path: str, old: int, new: int) -> Iterator[str]:
        if (old, new) in self._equal or (old, new) in self._assumed:
            return
        self._assumed.add((old, new))
        was, now = self._old.registry, self._new.registry
        before, after = was[old], now[new]
        if was.shape(old) in _WHOLES and was.shape(old) is now.shape(new):
            return
        outlines = [
            (registry.shape(i), t.path[-1:], t.primitive, t.length, len(t.inner))
            for registry, i, t in ((was, old, before), (now, new, after))
        ]
        if outlines[0] != outlines[1]:
            other = "another " if was.name(old) == now.name(new) else ""
            yield f"{path} changed from {was.name(old)} to {other}{now.name(new)}"
        for index, pair in enumerate(zip(before.inner, after.inner, strict=False)):
            step = {Shape.TUPLE: f".{index}", Shape.COMPACT: ""}.get(was.shape(old), "[]")
            yield from self._differences(path + step, *pair)
        yield from self._fields(path, before.fields, after.fields, self._differences)
        olds, news = ({v.name: v for v in side.variants} for side in (before, after))
        yield from (f"{path} lost the variant {name}" for name in olds if name not in news)
        yield from (f"{path} gained the variant {name}" for name in news if name not in olds)
        for name in (name for name in olds if name in news):
            inner = path if was.shape(old) is Shape.OPTION else f"{path}.{name}"
            yield from _moved(f"the index of {inner}", olds[name].number, news[name].number)
            yield from self._fields(inner, olds[name].fields, news[name].fields, self._differences)


def _pallet(old: Pallet, new: Pallet) -> Iterator[str]:
    yield from _moved("index", old.number, new.number)
    if old.storage_prefix and new.storage_prefix:
        yield from _moved("storage prefix", old.storage_prefix, new.storage_prefix)


def _changes(
    kind: str, sides: Sequence[Mapping[str, T]], compare: Callable[[T, T], Iterator[str]]
) -> Iterator[Change]:
    old, new = sides
    yield from (Change(kind, name, "added") for name in new if name not in old)
    for name in old:
        if name not in new:
            yield Change(kind, name, "removed")
        elif details := tuple(compare(old[name], new[name])):
            yield Change(kind, name, "changed", details)
