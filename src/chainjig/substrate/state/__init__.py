"""A chain's blocks and storage: the trie, and the changes of an unfinished block."""
