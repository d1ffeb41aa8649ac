"""How a run starts, and how it ends."""
