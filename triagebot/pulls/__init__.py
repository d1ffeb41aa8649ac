"""Whether a pull request fixes the issues that it names, by running them on the CI wheels of its base and head."""
