"""What runs in the measured interpreter: the standard library only, from Python 3.6 on."""
