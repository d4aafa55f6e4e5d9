"""The blind solver of Zhang and Carin, and the non-blind step that follows it."""
