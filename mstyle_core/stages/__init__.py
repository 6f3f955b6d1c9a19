"""The steps of the chain. No stage imports another."""
