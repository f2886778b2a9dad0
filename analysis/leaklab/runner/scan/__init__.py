"""Find the blocks of a waiting process that nothing points to, as LeakSanitizer does.

It reads the process from outside and leaves its allocators in place, so it needs no run of its own.
"""
