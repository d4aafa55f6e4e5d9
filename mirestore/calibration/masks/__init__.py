"""Which samples show the scene: defects, overlays, copies and the prior of the robust weights."""
