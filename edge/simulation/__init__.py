"""A simulated flight: scenery, an autopilot and a broker."""
