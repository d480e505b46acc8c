"""A folder for each product. A task is a request, and a `run(request, job)` that returns values."""
