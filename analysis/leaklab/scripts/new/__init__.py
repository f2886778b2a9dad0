"""`leaklab new`: write a script and its flags down as a case folder."""
