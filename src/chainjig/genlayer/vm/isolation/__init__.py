"""What a contract sees of Python: the modules, files and randomness that GenVM has.

This keeps an honest contract from passing here on things that the chain lacks. It is no defence
against a hostile one.
"""
