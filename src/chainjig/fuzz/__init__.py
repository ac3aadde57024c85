"""Fuzzing for every chain: generators, campaigns, shrinking and saved failures."""
