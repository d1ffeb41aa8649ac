"""How events reach the App, by the webhook or without it, and what it makes of each."""
