"""What a build derives from each episode. It is kept apart from Prefect, so that worker processes start quickly."""
