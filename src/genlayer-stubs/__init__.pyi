# The root of both generations: `gl` is v0.2, and the other modules are v0.3.
from genlayer import calldata as calldata
from genlayer import chain as chain
from genlayer import contract as contract
from genlayer import eq_principle as eq_principle
from genlayer import evm as evm
from genlayer import gl as gl
from genlayer import message as message
from genlayer import nondet as nondet
from genlayer import storage as storage
from genlayer import types as types
from genlayer import vm as vm
from genlayer import wasi as wasi
from genlayer._values import private as private
from genlayer._values import public as public
from genlayer.py.storage import Array as Array
from genlayer.py.storage import DynArray as DynArray
from genlayer.py.storage import TreeMap as TreeMap
from genlayer.py.storage import allow_storage as allow_storage
from genlayer.types import *

IS_IN_VM: bool
