"""The GitHub App.

    webhook, poll, catch-up -> Delivery -> Issue -> Run -> Execution (one per machine) -> Verdict -> Post

A command starts its Run at once. Any other event only prompts the issue's upkeep, which asks what the issue should
have. A command about a pull request becomes a Verification, which waits for CI's wheels and then has a Run for each
issue.

Each of those is a row, and `engine.reconciler` takes steps on rows until none is left. A step reads GitHub
first and then commits, so it can be killed at any point and taken again. All times come from `time.time()`, which
tests set.
"""
