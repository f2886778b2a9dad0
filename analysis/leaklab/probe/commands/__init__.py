"""What lets leaklab look into a command. All but `probes.py` runs in the measured process."""
