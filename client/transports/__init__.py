"""Ways to reach a service. Each carries the same requests, under a deadline."""
