"""What contracts import as `genlayer`, written from the behaviour of the GenVM SDK.

The modules here hold one implementation; `layouts` arranges it under each generation's names.
Everything that needs a chain goes through `host.current()`.
"""
