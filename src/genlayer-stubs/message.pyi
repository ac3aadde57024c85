from genlayer._values import Address
from genlayer._values import MessageRawType as MessageRawType

raw: MessageRawType
contract_address: Address
sender_address: Address
origin_address: Address
signer_address: Address
stack: list[Address]
value: int
datetime: str
is_init: bool
chain_id: int
entry_kind: int
entry_data: bytes
entry_stage_data: object
