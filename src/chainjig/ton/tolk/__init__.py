"""Tolk: its official compiler, its syntax, and the map from compiled code to its source."""
