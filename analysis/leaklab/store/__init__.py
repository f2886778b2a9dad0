"""The stored format: runs, traces and cells, and the folders that hold them."""
