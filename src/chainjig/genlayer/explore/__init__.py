"""GenLayer contracts as targets of `explore`."""
