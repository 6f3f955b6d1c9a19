"""Video painting: key frames run the full pipeline, and are warped along the optical flow to the frames between."""
