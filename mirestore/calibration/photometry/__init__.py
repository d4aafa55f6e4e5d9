"""How values stand for light, and how the light differs between frames."""
