"""The changes that make a reporter's code run. Each leaves the rest as written, and says what it did."""
