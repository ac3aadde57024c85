"""The engine: runs contracts in this process under GenVM's rules.

A `World` holds the state. `execution.execute` runs one `Request` on it as the leader, in a
`Frame`; views, sandboxes and nondet blocks each get a frame of their own, as they each get a VM
on the chain. `execution.vote` runs a validator on a block that the leader recorded.
"""
