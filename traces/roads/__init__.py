"""Generated roads: seeded worlds in five conditions, and drives rendered through them.

Rendering needs the `train` extra.
"""
