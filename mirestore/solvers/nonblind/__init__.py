"""The non-blind half: the scene from all frames, given the model."""
