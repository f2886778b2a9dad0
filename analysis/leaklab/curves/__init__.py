"""Curves that leaklab did not make by running something: `judge` reads them, `watch` takes them."""
