"""What the picture itself says of a drive: where the camera points, how it turns, and how fast it goes."""
