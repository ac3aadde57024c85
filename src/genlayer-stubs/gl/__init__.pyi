# v0.2 lacks this. A v0.3 source that also has `from genlayer import *` gets this module as `gl`.
from genlayer import contract as contract
from genlayer import wasi as wasi
from genlayer._values import Event as Event
from genlayer._values import MessageRawType as MessageRawType
from genlayer._values import MessageType as MessageType
from genlayer._values import private as private
from genlayer._values import public as public
from genlayer._values import trace as trace
from genlayer._values import trace_time_micro as trace_time_micro
from genlayer.gl import advanced as advanced
from genlayer.gl import eq_principle as eq_principle
from genlayer.gl import nondet as nondet
from genlayer.gl import vm as vm
from genlayer.gl.genvm_contracts import BaseContract as BaseContract
from genlayer.gl.genvm_contracts import Contract as Contract
from genlayer.gl.genvm_contracts import ContractProxy as ContractProxy
from genlayer.gl.genvm_contracts import contract_interface as contract_interface
from genlayer.gl.genvm_contracts import deploy_contract as deploy_contract
from genlayer.gl.genvm_contracts import get_contract_at as get_contract_at
from genlayer.py import calldata as calldata
from genlayer.py import evm as evm
from genlayer.py import storage as storage
from genlayer.py.types import *

message: MessageType
message_raw: MessageRawType
