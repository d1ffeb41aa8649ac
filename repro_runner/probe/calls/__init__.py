"""Records single calls of a program, and replays them alone."""
