"""Stage two: redrawing a region with a diffusion model."""
