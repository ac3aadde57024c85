"""Costs and their baseline, for any chain."""
