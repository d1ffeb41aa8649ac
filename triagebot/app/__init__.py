"""The GitHub App.

    webhook, poll, catch-up -> Delivery -> Run -> Execution (one per machine) -> Verdict -> Post

Each of those is a row, and `reconciler` takes steps on rows until none is left. A step reads GitHub first and
then commits once, so it can be killed at any point and taken again.
"""
