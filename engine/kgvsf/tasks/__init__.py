"""One module for each task, each with `run(request, delivery, progress)`."""
