"""The second way through the stages: one script, measured now, with no case folder."""
