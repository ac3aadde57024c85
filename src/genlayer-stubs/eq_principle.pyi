from genlayer.gl.eq_principle import *
