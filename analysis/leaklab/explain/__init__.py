"""Make a traced run, apart from the judged one, and rank the stacks that grow."""
