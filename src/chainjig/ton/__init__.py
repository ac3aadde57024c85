"""Tolk contracts on TON, on the official compiler and TVM."""
