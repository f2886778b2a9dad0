import itertools
import os

from tokenizers import Tokenizer
from tokenizers.models import BPE

# With no pre-tokenizer a whole text is one word, and so one entry of the cache.
vocabulary = {letter: index for index, letter in enumerate("0123456789 ")}
options = {} if os.environ["CACHE"] == "yes" else {"cache_capacity": 0}
tokenizer = Tokenizer(BPE(vocabulary, merges=[], **options))
numbers = itertools.count(10**8)


def step() -> int:
    return sum(len(tokenizer.encode(f"{next(numbers)} " * 10)) for _ in range(100))
