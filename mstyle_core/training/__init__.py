"""Trainers for the networks that mstyle uses."""
