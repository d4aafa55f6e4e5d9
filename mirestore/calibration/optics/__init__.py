"""Blur: what the spectra show of it, which shakes to believe, the readout and the lens."""
