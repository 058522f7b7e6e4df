"""`rtsed teach`: a small head for new labels, on the memory of a finished network."""
