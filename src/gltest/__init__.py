"""The names that users of genlayer-test import, as a thin face on chainjig.genlayer."""

from chainjig.genlayer import finder
from chainjig.genlayer.rival import refuse_genlayer_test

refuse_genlayer_test()
finder.install()
