"""Build a corpus, train the networks on it, and score them."""
