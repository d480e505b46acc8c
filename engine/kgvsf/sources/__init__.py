"""Imagery and weather, from services or from files, as a `Cube` and a `Weather`."""
