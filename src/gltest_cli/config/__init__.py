"""The settings of the run in progress."""
