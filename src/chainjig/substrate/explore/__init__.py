"""Pallets as targets of `explore`."""
