"""Networks and estimators, and the folders and repositories that hold their weights."""
