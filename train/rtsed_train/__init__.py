"""Training for rtsed. The runtime imports this only inside the commands that train."""
