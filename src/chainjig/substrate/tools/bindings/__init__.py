"""Typed Python names for all that a runtime has, generated from its metadata."""
