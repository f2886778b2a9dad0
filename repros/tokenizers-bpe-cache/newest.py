import itertools

from tokenizers import Tokenizer
from tokenizers.models import BPE

vocabulary = {letter: index for index, letter in enumerate("0123456789 ")}
tokenizer = Tokenizer(BPE(vocabulary, merges=[])).compile()
numbers = itertools.count(10**8)


def step() -> int:
    return sum(len(tokenizer.encode(f"{next(numbers)} " * 10)) for _ in range(100))
