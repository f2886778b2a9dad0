"""Where is it allocated? Make a traced run, apart from the judged one, and rank what grows."""
