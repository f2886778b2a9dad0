"""Judge curves that no run of leaklab's has made: `judge` reads them, and `watch` samples them."""
