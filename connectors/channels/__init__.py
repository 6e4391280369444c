"""One module for each way to talk with the owner."""
