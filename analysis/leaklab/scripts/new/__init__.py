"""Write a script and its flags down as a case folder, for `leaklab new`."""
