"""Steerline: from recorded drives to a steering service that is proven in closed loop."""
