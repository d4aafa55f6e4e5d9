"""Restoring a clip, frame by frame, over a sliding window."""
