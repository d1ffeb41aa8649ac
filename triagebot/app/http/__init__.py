"""What the App serves: the webhook, the operator's routes and the setup page."""
