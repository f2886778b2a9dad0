# Audits the whole archive every week and publishes the result.
# In the repository's settings, set the source of Pages to "GitHub Actions".
name: audit
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read
concurrency: audit

jobs:
  audit:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    outputs:
      report: ${{ steps.upload.outcome }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install '.[workflow]'
      # There is no cache on purpose: only a new download shows that a lock can still be met.
      - run: leaklab run all --audit --cores 2 --output site
      # Apart from the audit, so that a new release that breaks a reproduction does not fail it.
      - if: ${{ !cancelled() }}
        continue-on-error: true
        run: |
          leaklab lock --newest
          leaklab run all --extra newest --cores 2 --output site
      # A changed verdict fails this job, and is published all the same.
      - id: upload
        if: ${{ !cancelled() && hashFiles('site/index.html') != '' }}
        uses: actions/upload-pages-artifact@v3
        with:
          path: site

  publish:
    needs: audit
    if: ${{ !cancelled() && needs.audit.outputs.report == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
