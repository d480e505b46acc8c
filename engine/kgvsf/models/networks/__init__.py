"""The trained networks, a file for each paper or part."""
