from genlayer.py.types import *
from genlayer.py.types import Keccak256 as Keccak256

KeccakHash = Keccak256
