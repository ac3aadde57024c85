from genlayer._values import Keccak256 as Keccak256
