"""Verify a fix of the user's against a case: `leaklab verify CASE`."""
