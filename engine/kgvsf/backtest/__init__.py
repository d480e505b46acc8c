"""Hides known data, predicts it, picks the blend and calibrates the intervals."""
