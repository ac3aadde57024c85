from genlayer._integers import *
from genlayer._values import Address as Address
from genlayer._values import Keccak256 as Keccak256
from genlayer._values import Lazy as Lazy
from genlayer._values import SizedArray as SizedArray
