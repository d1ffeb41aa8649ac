"""What every stage stands on: the reconcile loop, metrics and logs."""
