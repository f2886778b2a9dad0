"""Turn a script and its flags into an experiment, for `check`, `verify`, `explain` and `new`."""
