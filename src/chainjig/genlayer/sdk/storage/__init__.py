"""Typed storage.

The chain keeps bytes at positions and hands contracts live views of them. We keep Python
values at positions instead, which is far faster and has the same visible effects: a view follows
its position and not its value, and what a removed item leaves behind shows when the position is
used again.
"""
