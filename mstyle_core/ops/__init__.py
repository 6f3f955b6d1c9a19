"""Image and mask operations that do not depend on styles or models."""
