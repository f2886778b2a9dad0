title: Each lookup in a protobuf map grows its message
library: Protocol Buffers
kind: retention
tags: [numerical, short]
bug:
  url: https://github.com/protocolbuffers/protobuf/issues/14571
  summary: >-
    To look up a string in a map, the Python binding copies it into the message's arena, which frees
    nothing while the message lives.
fix:
  url: https://github.com/protocolbuffers/protobuf/commit/1711ebd4559313555e89d0f56294842779c7e900
  status: merged
  summary: The key is used in place.

question: growth
step_name: lookup

environments:
  v4-24-4:
    python: "3.11"
    pip: [protobuf==4.24.4]
  v4-25-0:
    python: "3.11"
    pip: [protobuf==4.25.0]
  newest: {python: "3.14", pip: [protobuf]}
arms:
  before: {environment: v4-24-4, description: Protocol Buffers 4.24.4}
  after: {environment: v4-25-0, description: Protocol Buffers 4.25.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: protobuf}
scales:
  quick: {time_budget: 6s, repeats: 2}
