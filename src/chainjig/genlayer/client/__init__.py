"""Studio mode's API, which `gltest` hands out. It drives genlayer-py, on any network.

Only `connection` imports genlayer-py, and only when a test first needs the network.
"""
