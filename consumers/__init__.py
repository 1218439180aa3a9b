"""Ready-made handlers, written on the public API alone."""
