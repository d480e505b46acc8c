"""Anomalies: the acquisitions that fit the others worst."""
