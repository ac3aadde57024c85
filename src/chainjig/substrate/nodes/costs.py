"""What an extrinsic costs: its weight and its fee."""

from chainjig.core.meter import Cost, outcome_name
from chainjig.substrate.nodes.events import Receipt
from chainjig.substrate.scale.values import Call


def cost_of(receipt: Receipt, tip: int) -> Cost:
    # Before 2022 a weight was one number.
    weight = receipt.weight if isinstance(receipt.weight, dict) else {"ref_time": receipt.weight}
    amounts = {**weight, "fee": None if receipt.fee is None else receipt.fee - tip}
    name = outcome_name(_name(receipt.call), receipt.failure is None)
    return Cost("Substrate", name, {metric: n for metric, n in amounts.items() if n is not None})


def _name(call: Call) -> str:
    """With the call that it carries, which is what its weight depends on."""
    inner = call.params.get("call")
    return f"{call.name}({_name(inner)})" if isinstance(inner, Call) else call.name
