"""The script itself: its source, its loops, its start, and where it stands."""
