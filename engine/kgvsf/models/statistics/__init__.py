"""Estimators that are solved rather than trained."""
