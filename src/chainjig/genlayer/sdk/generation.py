"""The generations of the SDK. A contract's source decides which one it gets."""

import enum


class Generation(enum.Enum):
    V02 = "v0.2"
    V03 = "v0.3"


V02 = Generation.V02
V03 = Generation.V03
