"""Runs a request from start to finish."""
