"""Video files: their pictures, their timing and their sound."""
