"""From finished runs to posted comments."""
