"""The forward model: its parameters, a frame's part, the response, the operator H and the file format."""
