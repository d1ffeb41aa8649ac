"""The GitHub App.

    webhook, poll, catch-up -> Delivery -> Run -> Execution (one per machine) -> Verdict -> Post

A command about a pull request becomes a Verification, which waits for CI's wheels and then has a Run for each issue.

Each of those is a row, and `engine.reconciler` takes steps on rows until none is left. A step reads GitHub
first and then commits once, so it can be killed at any point and taken again.
"""
