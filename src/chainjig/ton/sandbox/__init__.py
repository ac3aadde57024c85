"""A chain for tests in Python: accounts, and cascades of messages on the transaction emulator."""
