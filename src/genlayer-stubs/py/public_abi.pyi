from genlayer._values import ResultCode as ResultCode
from genlayer._values import StorageType as StorageType
