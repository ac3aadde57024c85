"""A run's results: what each test gave, as data, and the text that is made of it."""
