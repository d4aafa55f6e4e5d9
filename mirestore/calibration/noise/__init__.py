"""The noise, as measured between frames."""
