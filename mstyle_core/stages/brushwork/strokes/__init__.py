"""Vector strokes, with the one tracer and the one rasteriser that every medium uses."""
