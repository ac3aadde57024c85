"""Tests written in Tolk."""
