"""The ABI of Tolk 1.4: its types, and their values in Python, in cells and on the stack."""
