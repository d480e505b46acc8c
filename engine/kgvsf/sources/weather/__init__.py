"""Daily weather from the services or a user's table."""
