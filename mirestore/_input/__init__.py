"""Checks and parsing of what users give: frames, colour patterns and options."""
