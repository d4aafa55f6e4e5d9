"""Motion between frames, from the frames alone: the first alignment, dense flow and validity masks."""
