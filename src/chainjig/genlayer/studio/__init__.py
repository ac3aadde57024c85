"""The embedded network: Studio's consensus and JSON-RPC, on the engine.

The rules are those of genlayer-studio at 4fde1503: backend/consensus/{base,decisions,utils}.py.
`rpc.Studio` answers a client's calls, and `dry_runs` serves those that change nothing.
`network.Network` moves a transaction through its life, `consensus` holds each round, and a
`validators.Node` is what one of them sees of the world.
"""
