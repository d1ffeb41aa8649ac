"""The program that reproduces a report: the candidates, the choice among them, and what it needs to run."""
