"""What files say beside their pixels: capture data, colour spaces, calibration, and the mark of a result."""
