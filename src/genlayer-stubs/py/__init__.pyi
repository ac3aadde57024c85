from genlayer.py import calldata as calldata
from genlayer.py import evm as evm
from genlayer.py import keccak as keccak
from genlayer.py import public_abi as public_abi
from genlayer.py import storage as storage
from genlayer.py import types as types
