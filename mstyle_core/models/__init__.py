"""Each network with its loader, and where model files come from."""
