"""Finds the cloud, haze and shadow that the delivered mask missed."""
