"""The text of the bindings. A runtime's words reach it only as checked names or through `ascii`."""

import base64
import itertools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from chainjig.substrate.metadata import Metadata
from chainjig.substrate.scale.codec import key_types
from chainjig.substrate.scale.model import (
    Api,
    ApiMethod,
    Constant,
    Extension,
    Model,
    Pallet,
    StorageItem,
)
from chainjig.substrate.scale.registry import Docs, Field, Type, Variant, are_named
from chainjig.substrate.tools.bindings.annotations import Annotations, identifiers

MODULES = ("calls", "constants", "errors", "events", "runtime_apis", "storage", "types")
#: The module that keeps the metadata, for `drift` to compare with a chain's.
SOURCE_MODULE = "_metadata"

_IMPORTS = """\
from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict
"""
_OURS = "\nfrom . import _base\nfrom . import types as _types\n"
_TYPES = "_types."

Owner = TypeVar("Owner", Pallet, Api)
Member = TypeVar("Member")


def emit(metadata: Metadata) -> dict[str, str]:
    """Each module's text, by its name."""
    return _Emitter(metadata).modules()


def _summary(docs: Docs) -> str:
    """The first paragraph."""
    lines = itertools.dropwhile(lambda line: not line, map(str.strip, docs))
    return " ".join(itertools.takewhile(bool, lines))


def _with_docs(statement: str, docs: Docs) -> list[str]:
    return [statement, ascii(summary)] if (summary := _summary(docs)) else [statement]


class _Emitter:
    def __init__(self, metadata: Metadata) -> None:
        self._metadata, self._annotations = metadata, Annotations(metadata.registry)

    def modules(self) -> dict[str, str]:
        metadata, version = self._metadata, self._metadata.runtime_version
        pallets, variants = metadata.pallets.values(), metadata.variants
        modules = {
            "calls": self._module(pallets, lambda p: variants(p.calls_type), self._call),
            "storage": self._module(pallets, lambda p: p.storage, self._storage),
            "constants": self._module(pallets, lambda p: p.constants, self._constant),
            "events": self._module(pallets, lambda p: variants(p.events_type), self._event),
            "errors": self._module(pallets, lambda p: variants(p.errors_type), self._error),
            "runtime_apis": self._module(metadata.apis.values(), lambda a: a.methods, self._method),
        }
        source = base64.b64encode(Metadata(canonical(metadata.model)).data).decode()
        return modules | {
            "types": _IMPORTS + "\n" + "\n".join(self._annotations.definitions()) + "\n",
            "_base": Path(__file__).with_name("base.py").read_text("utf-8"),
            SOURCE_MODULE: f'METADATA = "{source}"\n',
            "__init__": (
                f"from . import {', '.join(MODULES)}\n\n__all__ = {list(MODULES)!a}\n\n"
                f"SPEC_NAME = {version.spec_name!a}\nSPEC_VERSION = {version.spec_version}\n"
            ),
        }

    def _module(
        self,
        owners: Iterable[Owner],
        members_of: Callable[[Owner], Mapping[str, Member]],
        write: Callable[[Owner, str, Member], list[str]],
    ) -> str:
        """A class for each pallet or API, and in it what `write` gives for each member."""
        text, by_name = _IMPORTS + _OURS, {owner.name: owner for owner in owners}
        for name, class_name in sorted(identifiers(by_name).items()):
            if members := members_of(by_name[name]):
                text += f"\n\nclass {class_name}:\n"
                for member, spelling in sorted(identifiers(members).items()):
                    lines = write(by_name[name], spelling, members[member])
                    text += "".join(f"    {line}\n" if line else "\n" for line in lines)
        return text

    def _call(self, pallet: Pallet, spelling: str, call: Variant) -> list[str]:
        names = [str(f.name if are_named(call.fields) else i) for i, f in enumerate(call.fields)]
        spellings = identifiers(names)
        parameters = ", ".join(
            f"{spellings[name]}: {self._annotations.of(field.type, _TYPES)}"
            for name, field in dict(zip(names, call.fields, strict=True)).items()
        )
        params = ", ".join(f"{name!a}: {spellings[name]}" for name in names)
        summary = [f"    {summary!a}"] if (summary := _summary(call.docs)) else []
        return [
            "",
            "@staticmethod",
            f"def {spelling}({parameters}) -> _base.Call:",
            *summary,
            f"    return _base.Call({pallet.name!a}, {call.name!a}, {{{params}}})",
        ]

    def _item(
        self,
        owner: Pallet | Api,
        spelling: str,
        member: StorageItem | Constant | ApiMethod,
        keys: Iterable[int],
        value: int,
    ) -> list[str]:
        inputs = ", ".join(self._annotations.of(key, _TYPES) for key in keys)
        result = self._annotations.of(value, _TYPES)
        if isinstance(member, StorageItem) and not member.has_default:
            result = f"{result.removesuffix(' | None')} | None"
        item = f"_base.Item(({owner.name!a}, {member.name!a}))"
        return _with_docs(f"{spelling}: _base.Item[[{inputs}], {result}] = {item}", member.docs)

    def _storage(self, pallet: Pallet, spelling: str, item: StorageItem) -> list[str]:
        keys = key_types(self._metadata.registry, item)
        return self._item(pallet, spelling, item, keys, item.value_type)

    def _constant(self, pallet: Pallet, spelling: str, constant: Constant) -> list[str]:
        return self._item(pallet, spelling, constant, (), constant.type)

    def _method(self, api: Api, spelling: str, method: ApiMethod) -> list[str]:
        return self._item(api, spelling, method, (f.type for f in method.inputs), method.output)

    def _event(self, pallet: Pallet, spelling: str, event: Variant) -> list[str]:
        name = f"{pallet.name}_{event.name}"
        fields = self._annotations.of_fields(event.fields, name, _TYPES) if event.fields else "None"
        value = f"_base.Event(({pallet.name!a}, {event.name!a}))"
        return _with_docs(f"{spelling}: _base.Event[{fields}] = {value}", event.docs)

    def _error(self, pallet: Pallet, spelling: str, error: Variant) -> list[str]:
        parts = pallet.name, error.name, (pallet.number, error.number), _summary(error.docs)
        return [f"{spelling} = _base.Error{parts!a}"]


def canonical(model: Model) -> Model:
    """Gives metadata without its docs, its unused types and its own numbering of types."""
    order: list[int] = []
    numbers: dict[int, int] = {}

    def number(type_id: int) -> int:
        if type_id not in numbers:
            numbers[type_id] = len(order)
            order.append(type_id)
        return numbers[type_id]

    def maybe(type_id: int | None) -> int | None:
        return None if type_id is None else number(type_id)

    def fields(old: tuple[Field, ...]) -> tuple[Field, ...]:
        return tuple(Field(field.name, number(field.type)) for field in old)

    def pallet(old: Pallet) -> Pallet:
        storage = {
            name: i._replace(key_type=maybe(i.key_type), value_type=number(i.value_type), docs=())
            for name, i in old.storage.items()
        }
        constants = {n: c._replace(type=number(c.type), docs=()) for n, c in old.constants.items()}
        enums = maybe(old.calls_type), maybe(old.events_type), maybe(old.errors_type)
        return Pallet(old.name, old.number, old.storage_prefix, storage, constants, *enums, ())

    def api(old: Api) -> Api:
        methods = {
            name: m._replace(inputs=fields(m.inputs), output=number(m.output), docs=())
            for name, m in old.methods.items()
        }
        return Api(old.name, methods, ())

    def definition(old: Type) -> Type:
        return old._replace(
            params=tuple((name, maybe(type_id)) for name, type_id in old.params),
            fields=fields(old.fields),
            variants=tuple(v._replace(fields=fields(v.fields), docs=()) for v in old.variants),
            inner=tuple(map(number, old.inner)),
            docs=(),
        )

    pallets = {name: pallet(old) for name, old in model.pallets.items()}
    apis = {name: api(old) for name, old in model.apis.items()}
    old = model.extrinsic
    extensions = tuple(Extension(name, number(a), number(b)) for name, a, b in old.extensions)
    extrinsic = type(old)(
        old.version,
        maybe(old.address_type),
        maybe(old.call_type),
        maybe(old.signature_type),
        extensions,
    )
    # The list grows as its types are read.
    types = [definition(model.types[type_id]) for type_id in order]
    # No enums of all calls, events and errors, and no custom values.
    ending = bytes(4) if model.version > 14 else b""
    return Model(model.version, tuple(types), pallets, extrinsic, None, apis, ending)
