"""A text as blocks of code and output: fences, transcripts, notebooks and pasted failures."""
