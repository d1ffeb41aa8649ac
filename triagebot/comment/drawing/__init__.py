"""Memory curves as charts and pictures."""
