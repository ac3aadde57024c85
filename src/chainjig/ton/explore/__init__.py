"""TON contracts as targets of `explore`."""
