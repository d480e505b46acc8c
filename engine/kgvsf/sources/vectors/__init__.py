"""Areas and features, and the pixels that they cover."""
