from genlayer import _shared
from genlayer._values import Image as Image
from genlayer.gl.nondet import web as web

exec_prompt: _shared.Prompt

class NondetException(Exception): ...
