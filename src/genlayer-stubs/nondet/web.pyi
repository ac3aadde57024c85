from genlayer import _shared
from genlayer.gl.nondet.web import *

put: _shared.Post
options: _shared.Post
