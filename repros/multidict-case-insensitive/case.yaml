title: CIMultiDict leaks its keys
library: multidict
kind: refcount
tags: [short]
bug:
  url: https://github.com/aio-libs/multidict/issues/1117
  summary: >-
    In multidict 6.3.0 and 6.3.1, making a case-insensitive dictionary leaks memory for its keys.
    aiohttp makes one for the headers of every request.
  related:
    - https://github.com/aio-libs/multidict/issues/1131
    - https://github.com/aio-libs/multidict/pull/1133
fix:
  status: merged
  summary: >-
    Release 6.3.2 was made to end the leak. A second one, in the strings that the dictionary hands
    out as keys, stayed until 6.4.0.

question: growth
step_name: call

environments:
  v6-3-1:
    python: "3.12"
    pip: [multidict==6.3.1]
  v6-3-2:
    python: "3.12"
    pip: [multidict==6.3.2]
  v6-4-0:
    python: "3.12"
    pip: [multidict==6.4.0]
  newest: {python: "3.14", pip: [multidict]}
arms:
  before: {environment: v6-3-1, description: multidict 6.3.1}
  after: {environment: v6-3-2, description: multidict 6.3.2}
  later: {environment: v6-4-0, description: multidict 6.4.0}
  newest: {environment: newest}
comparisons:
  fix:
    description: The first fix, in 6.3.2
    evidence: released
    expected: reduced
  second-fix:
    description: The second fix, in 6.4.0
    before: after
    after: later
    evidence: released
    expected: fixed
newest: {package: multidict}
scales:
  quick: {time_budget: 6s, repeats: 2}
