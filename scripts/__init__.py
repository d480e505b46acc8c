"""Build, set-up and demo steps that the Makefile calls."""
