"""The oil medium: opaque strokes that are fitted to the feature-matched image."""
