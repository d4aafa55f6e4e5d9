"""Camera RAW files, through LibRaw, and the parts of DNG that it misreads."""
