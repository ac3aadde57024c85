"""Costs with their baseline, and coverage, for any chain."""
