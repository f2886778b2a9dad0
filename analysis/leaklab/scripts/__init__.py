"""`check`, `verify`, `explain` and `new`: one script, as a case that is held in memory."""
