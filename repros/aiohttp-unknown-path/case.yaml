title: An aiohttp server grows with each request for an unknown path
library: aiohttp
kind: cache
tags: [short]
bug:
  url: https://github.com/advisories/GHSA-27mf-ghqm-j3j8
  summary: >-
    aiohttp 3.10.6 to 3.10.10 cache the chain of middlewares for each handler, with no bound. Each
    request that matches no route has a new handler, so anyone can fill the cache. This is
    CVE-2024-52303.
fix:
  url: https://github.com/aio-libs/aiohttp/pull/9855
  status: merged
  summary: Those handlers are not cached.

question: growth
step_name: batch
sampling: {client: python -S client.py}

environments:
  v3-10-10:
    python: "3.12"
    pip: [aiohttp==3.10.10]
  v3-10-11:
    python: "3.12"
    pip: [aiohttp==3.10.11]
  newest: {python: "3.14", pip: [aiohttp]}
arms:
  before: {environment: v3-10-10, description: aiohttp 3.10.10}
  after: {environment: v3-10-11, description: aiohttp 3.10.11}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: aiohttp}
scales:
  quick: {description: A batch has 100 requests., steps: 40, repeats: 2}
