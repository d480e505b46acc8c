"""One module for each network: its budgets, its batches and its losses."""
