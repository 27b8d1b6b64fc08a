"""Which frame gets the engine next, and keeping the engine warm."""
