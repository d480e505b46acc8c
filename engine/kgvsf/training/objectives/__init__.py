"""One module for each network, with its `BUDGETS` by preset and its `build_objective(run)`."""
