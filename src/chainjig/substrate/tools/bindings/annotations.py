"""Python names and types for a runtime's own, in the shapes that clients take and give."""

import keyword
import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence

from chainjig.substrate.scale.registry import Field, Registry, Shape, are_named

_TABLE = "Mapping[str, Any]"
_FIXED = {
    Shape.INTEGER: "int",
    Shape.COMPACT: "int",
    Shape.BOOL: "bool",
    Shape.CHAR: "str",
    Shape.STR: "str",
    Shape.ACCOUNT: "str",
    Shape.BYTES: "str | bytes",
    Shape.BYTE_ARRAY: "str | bytes",
    Shape.ADDRESS: f"str | int | {_TABLE}",
    Shape.ERA: "str | tuple[int, int] | Mapping[str, int]",
    Shape.BITS: "Sequence[bool]",
    # Each client has its own class for a composed call.
    Shape.CALL: "Any",
    Shape.EVENT: _TABLE,
    Shape.RECORD: _TABLE,
}
_DEEPEST = 32
# Generated annotations and decorators use these names. All others that they use start with `_`.
_TAKEN = set(
    "Any Literal Mapping Sequence TypeAlias TypedDict annotations bool bytes dict int object "
    "staticmethod str tuple".split()
)


def identifier(name: str) -> str:
    """Make a Python name of a runtime's name, which can be any text at all."""
    plain = re.sub(r"[^0-9A-Za-z_]", "_", name.removeprefix("r#"))
    plain = plain if plain[:1].isalpha() else f"x{plain}"
    return f"{plain}_" if keyword.iskeyword(plain) or plain in _TAKEN else plain


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """Give each name its own Python name. One that needs no change keeps it, in any order."""
    given: dict[str, str] = {}
    taken = set()
    for name in sorted(names, key=lambda name: (identifier(name) != name, name)):
        chosen = identifier(name)
        while chosen in taken:
            chosen += "_"
        given[name] = chosen
        taken.add(chosen)
    return given


class Annotations:
    """The Python annotations for a registry's types, and the definitions that they need."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        paths = {definition.path for definition in registry.types if definition.path}
        self._sharing = Counter(path[-1] for path in paths)
        self._names: dict[int, str] = {}
        self._taken: set[str] = set()
        self._undefined: deque[int] = deque()
        self._definitions: dict[str, str] = {}

    def of(self, type_id: int, prefix: str = "", depth: int = 0) -> str:
        """Give a type's annotation.

        `prefix` is how the asking module refers to that of the definitions.
        """
        registry, definition = self._registry, self._registry[type_id]
        shape = registry.shape(type_id)
        if shape is Shape.INTEGER and definition.fields:
            # The bittensor SDK gives a U256 as a number, but takes it only as its four words.
            return "int | Sequence[int]"
        if shape in _FIXED or depth > _DEEPEST:
            return _FIXED.get(shape, "Any")
        is_wrapper = bool(definition.params) and registry.unwrap(type_id) != type_id
        if shape in (Shape.STRUCT, Shape.ENUM) and not is_wrapper:
            return prefix + self._name(type_id)
        if shape is Shape.MAP:
            key, value = (
                self.of(inner, prefix, depth + 1) for inner in registry.map_types(type_id)
            )
            return f"Mapping[{key}, {value}]"
        inner = [self.of(member, prefix, depth + 1) for member in definition.references()]
        if shape is Shape.OPTION:
            return f"{inner[0].removesuffix(' | None')} | None"
        if shape is Shape.TUPLE:
            return f"tuple[{', '.join(inner) or '()'}]"
        return inner[0] if is_wrapper else f"Sequence[{inner[0]}]"

    def of_fields(self, fields: Sequence[Field], name: str, prefix: str = "") -> str:
        """Give the annotation for fields.

        Named ones get a TypedDict, called `name` or nearly so.
        """
        if are_named(fields):
            return prefix + self._typed_dict(self._new_name(name), fields)
        inner = [self.of(field.type, prefix) for field in fields]
        return inner[0] if len(inner) == 1 else f"tuple[{', '.join(inner) or '()'}]"

    def definitions(self) -> list[str]:
        """Give the statements that define all the names that were given out."""
        while self._undefined:
            type_id = self._undefined.popleft()
            name, definition = self._names[type_id], self._registry[type_id]
            if are_named(definition.fields):
                self._typed_dict(name, definition.fields)
                continue
            is_enum = self._registry.shape(type_id) is Shape.ENUM
            meaning = (
                self._union(name, type_id) if is_enum else self.of_fields(definition.fields, name)
            )
            self._definitions[name] = f"{name}: TypeAlias = {meaning!a}"
        return [self._definitions[name] for name in sorted(self._definitions)]

    def _union(self, name: str, type_id: int) -> str:
        variants = self._registry[type_id].variants
        bare = ", ".join(ascii(variant.name) for variant in variants if not variant.fields)
        choices = [f"Literal[{bare}]"] if bare else []
        for variant in variants:
            if variant.fields:
                tagged = self._new_name(f"{name}_{variant.name}")
                payload = self.of_fields(variant.fields, f"{tagged}_Fields")
                self._definitions[tagged] = _typed_dict(tagged, {variant.name: payload})
                choices.append(tagged)
        return " | ".join(choices) or "None"

    def _typed_dict(self, name: str, fields: Sequence[Field]) -> str:
        self._definitions[name] = _typed_dict(name, {str(f.name): self.of(f.type) for f in fields})
        return name

    def _name(self, type_id: int) -> str:
        if type_id not in self._names:
            path = self._registry[type_id].path or ("Unnamed",)
            parts = path if self._sharing[path[-1]] > 1 else path[-1:]
            words = (word for part in parts for word in part.split("_"))
            self._names[type_id] = self._new_name("".join(w[:1].upper() + w[1:] for w in words))
            self._undefined.append(type_id)
        return self._names[type_id]

    def _new_name(self, wanted: str) -> str:
        name, count = identifier(wanted), 1
        while name in self._taken:
            count += 1
            name = f"{identifier(wanted)}{count}"
        self._taken.add(name)
        return name


def _typed_dict(name: str, fields: dict[str, str]) -> str:
    lines = "".join(f"    {key!a}: {meaning!a},\n" for key, meaning in fields.items())
    return f"{name} = TypedDict({name!a}, {{\n{lines}}})"
