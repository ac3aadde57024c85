"""The two nodes that clients connect to: one that only records, and one that runs the runtime."""
