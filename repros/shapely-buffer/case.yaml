title: Shapely leaks the parameters of each buffer
library: Shapely
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/shapely/shapely/pull/1440
  summary: buffer has GEOS create a struct for its options, and never has it destroyed.
fix:
  url: https://github.com/shapely/shapely/pull/1440
  status: merged
  summary: It is destroyed.

question: growth
step_name: call

environments:
  v1-8-2:
    python: "3.9"
    pip: [shapely==1.8.2]
  v1-8-4:
    python: "3.9"
    pip: [shapely==1.8.4]
  newest: {python: "3.14", pip: [shapely]}
arms:
  before: {environment: v1-8-2, description: Shapely 1.8.2}
  after: {environment: v1-8-4, description: Shapely 1.8.4}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: shapely}
scales:
  quick: {time_budget: 6s, repeats: 2}
