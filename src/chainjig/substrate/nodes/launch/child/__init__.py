"""What runs inside a launched program's process, before and around the program.

That process may be another environment's, with no chainjig and Python 3.9. So this package is
loaded by its path, and imports only itself and the standard library.
"""
