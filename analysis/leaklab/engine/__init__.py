"""The one way to make a run, trace it and judge it. Every command goes through here."""
