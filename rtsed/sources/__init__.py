"""Where audio comes from: one module for each kind."""
