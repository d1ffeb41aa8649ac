"""Many reports against chosen builds: which reports, what has been run already, and the table."""
