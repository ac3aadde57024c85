"""Unmodified programs in processes of their own, on the chain's virtual clock."""
