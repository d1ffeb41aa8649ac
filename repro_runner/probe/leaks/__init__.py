"""Why memory grows: the calls that leak, the cause of each, and where the bytes were allocated."""
