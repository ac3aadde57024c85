"""How a real node makes its first state and its blocks."""
