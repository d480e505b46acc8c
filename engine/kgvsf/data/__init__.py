"""The value types that every other layer shares."""
