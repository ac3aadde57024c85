"""Checks for CI: what changed in a runtime, and whether a project still fits it."""
