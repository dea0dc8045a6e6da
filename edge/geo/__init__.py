"""From a box to a place on the earth. docs/geolocation.md fixes the frames, axes and heights."""
