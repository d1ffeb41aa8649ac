"""The records of the contract, by subject. `repro_runner.contract` offers them all under one name."""
