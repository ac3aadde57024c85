"""Runtime metadata, and the SCALE codec that its type registry drives."""
