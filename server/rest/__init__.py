"""REST: the routes, and what one HTTP peer may cost."""
