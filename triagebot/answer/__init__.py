"""What we say about a verdict or a search, and its forms for a comment, the terminal and JSON. Nothing here runs code.

Sentences are `text.Text`, and `model.Answer` holds them. `verdict` and `searches.finding` make the answers.
"""
