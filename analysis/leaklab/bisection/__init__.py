"""Search releases or commits for the one that brought a leak, or fixed it."""
