title: A BPE tokenizer grows with each new text
library: tokenizers
kind: not-a-leak
tags: [numerical, short]
bug:
  url: https://github.com/huggingface/tokenizers/issues/1539
  summary: >-
    Memory rises for as long as a tokenizer is given texts that it has not seen. The BPE model
    caches words, and with no pre-tokenizer a whole text is one word. The cache stops at 10,000
    entries, which long texts make large.
  related:
    - https://github.com/huggingface/tokenizers/issues/1680
fix:
  summary: A capacity of zero turns the cache off.

question: growth
step_name: batch

environments:
  v0-19-1:
    python: "3.12"
    pip: [tokenizers==0.19.1]
  newest: {python: "3.14", pip: [tokenizers]}
arms:
  before: {description: With the cache., variables: {CACHE: "yes"}}
  after: {description: Without it., variables: {CACHE: "no"}}
  newest: {environment: newest, script: newest.py}
comparisons:
  workaround: {evidence: workaround, expected: not-reproduced}
newest: {package: tokenizers}
scales:
  quick: {description: A batch has 100 new texts., steps: 400, repeats: 2}
