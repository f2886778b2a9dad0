title: dateparser caches every set of settings
library: dateparser
kind: cache
tags: [short]
bug:
  url: https://github.com/scrapinghub/dateparser/issues/985
  summary: >-
    dateparser keeps each distinct set of settings, and word lists and patterns for each. Passing
    the present time as RELATIVE_BASE makes every call's settings new.
  related:
    - https://github.com/scrapinghub/dateparser/issues/666
fix:
  url: https://github.com/scrapinghub/dateparser/pull/1140
  status: merged
  summary: >-
    Release 1.1.8 keeps the word lists and patterns of 1,000 settings at most. The rest of the
    growth stays until 1.5.0.

question: growth
step_name: batch

environments:
  v1-1-7:
    python: "3.12"
    pip: [dateparser==1.1.7]
  v1-1-8:
    python: "3.12"
    pip: [dateparser==1.1.8]
  v1-4-3:
    python: "3.12"
    pip: [dateparser==1.4.3]
  v1-5-0:
    python: "3.12"
    pip: [dateparser==1.5.0]
  newest: {python: "3.14", pip: [dateparser]}
arms:
  before: {environment: v1-1-7, description: dateparser 1.1.7}
  after: {environment: v1-1-8, description: dateparser 1.1.8}
  later-before: {environment: v1-4-3, description: dateparser 1.4.3}
  later-after: {environment: v1-5-0, description: dateparser 1.5.0}
  newest: {environment: newest}
comparisons:
  fix:
    description: The limit, in 1.1.8
    evidence: released
    expected: reduced
  second-fix:
    description: The rest, in 1.5.0
    before: later-before
    after: later-after
    evidence: released
    expected: fixed
newest: {package: dateparser}
scales:
  quick: {description: A batch has 50 calls., steps: 100, repeats: 2}
