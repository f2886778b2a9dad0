"""Print and write what the commands have found."""
