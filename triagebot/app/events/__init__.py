"""What starts work: deliveries from GitHub, and recurring tasks."""
