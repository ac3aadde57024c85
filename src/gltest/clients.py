"""The client of the network in use."""

from chainjig.genlayer.client.session import get_gl_client, get_gl_provider

__all__ = ["get_gl_client", "get_gl_provider"]
