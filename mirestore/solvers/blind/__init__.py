"""The blind half: each frame's shake and motion, by the empirical Bayes of Zhang and Carin."""
