"""The `gltest` command, and its settings under genlayer-test's names. PYTEST_DONT_REWRITE"""
