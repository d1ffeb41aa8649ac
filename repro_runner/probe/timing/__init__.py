"""Times the program, and notices when it stalls."""
