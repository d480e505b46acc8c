"""The dock panel. It computes nothing: every result comes from a Processing algorithm."""
