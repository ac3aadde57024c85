"""The audit: it replays passing tests with a dishonest leader, varied answers and outside text."""
