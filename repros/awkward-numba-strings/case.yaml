title: Awkward Array leaks each string that Numba code reads
library: Awkward Array
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/scikit-hep/awkward/pull/2332
  summary: >-
    To read a string of an array in compiled code, Awkward makes a Python string and converts it.
    The Python string is never released.
fix:
  url: https://github.com/scikit-hep/awkward/pull/2332
  status: merged
  summary: One added line releases it.
notes:
  - >-
    The fix holds where strings are read by index. A for loop over the array loses as much with it
    as without.
  - >-
    Numba 0.57 has a leak of its own: each call adds 8 bytes to the list _types_active_call. The
    reproduction empties that list, so that the verdict is about Awkward alone.
  - >-
    The newest release is tried by index. In a separate run of 2.15.1, the for loop still lost 3 KiB
    per call.

question: growth
step_name: call

environments:
  v2-1-1:
    python: "3.9"
    pip: [awkward==2.1.1, numba==0.57.1, numpy==1.23.4]
  v2-1-2:
    python: "3.9"
    pip: [awkward==2.1.2, numba==0.57.1, numpy==1.23.4]
  newest: {python: "3.14", pip: [awkward, numba]}
arms:
  before: {environment: v2-1-1, description: Awkward Array 2.1.1}
  after: {environment: v2-1-2, description: Awkward Array 2.1.2}
  patched:
    environment: v2-1-1
    description: Awkward Array 2.1.1 with that line alone
    patches:
      - package: awkward
        file: behaviors/string.py
        sha256: b787a28b04edafb16e1e77d32e24346d4d6d956ecb4360291850f2c3a3b21537
        edits:
          - find: "    out = pyapi.to_native_value(rettype, pystr).value\n"
            replace: "    out = pyapi.to_native_value(rettype, pystr).value\n    pyapi.decref(pystr)\n"
  iterating-before:
    environment: v2-1-1
    description: Awkward Array 2.1.1, in a for loop
    variables: {ITERATE: "yes"}
  iterating-after:
    environment: v2-1-2
    description: Awkward Array 2.1.2, in a for loop
    variables: {ITERATE: "yes"}
  newest: {environment: newest}
comparisons:
  fix: {description: "The release, by index", evidence: released, expected: fixed}
  one-line:
    description: The added line alone, by index
    after: patched
    evidence: patched
    expected: fixed
  iterating:
    description: The release, in a for loop over the array
    before: iterating-before
    after: iterating-after
    evidence: released
    expected: not-fixed
newest: {package: awkward}
scales:
  quick: {steps: 60, repeats: 2}
