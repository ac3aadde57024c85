"""Answers to a contract's questions, for both modes. `pipeline` is the way in."""
