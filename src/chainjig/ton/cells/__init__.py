"""Cells, and what the TVM keeps in them: bags of cells, addresses, dictionaries and stacks."""
