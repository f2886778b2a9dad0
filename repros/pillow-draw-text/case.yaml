title: Pillow leaks with each text that it draws
library: Pillow
kind: refcount
tags: [short]
bug:
  url: https://github.com/python-pillow/Pillow/issues/7540
  summary: >-
    In Pillow 10.1.0, rendering text with a FreeType font leaves a small Python object behind.
  related:
    - https://github.com/python-pillow/Pillow/issues/7694
fix:
  status: merged
  summary: Release 10.2.0 no longer loses it.

question: growth
step_name: image

environments:
  v10-1-0:
    python: "3.12"
    pip: [pillow==10.1.0]
  v10-2-0:
    python: "3.12"
    pip: [pillow==10.2.0]
  newest: {python: "3.14", pip: [pillow]}
arms:
  before: {environment: v10-1-0, description: Pillow 10.1.0}
  after: {environment: v10-2-0, description: Pillow 10.2.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: pillow}
scales:
  quick: {description: An image has 100 texts., steps: 60, repeats: 2}
