"""One module for each stored network, with its `BUDGETS` by preset and its `build_objective(run)`."""
