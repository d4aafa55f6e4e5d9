"""Noise, response, lens and defects, and the choice among models."""
