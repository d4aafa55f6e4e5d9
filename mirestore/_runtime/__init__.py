"""How work runs: threads, compilation, memory, vector types, progress, and files written whole."""
