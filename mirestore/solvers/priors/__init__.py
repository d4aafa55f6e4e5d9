"""Priors of the non-blind step, each a denoiser."""
