"""What the requests of all tasks are built from."""
