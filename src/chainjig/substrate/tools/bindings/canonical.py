"""Metadata without what does not matter: its docs, its unused types and how it numbers them."""

from chainjig.substrate.scale.model import Api, Extension, Model, Pallet
from chainjig.substrate.scale.registry import Field, Type


def canonical(model: Model) -> Model:
    """Two runtimes that differ only in those give equal results."""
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
