"""Mutation testing: makes small faults in a contract, and sees which of them no test notices."""
