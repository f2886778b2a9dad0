"""What axe finds on a page."""

from axe_playwright_python.sync_playwright import Axe


def serious_violations(page):
    found = Axe().run(page).response["violations"]
    return [
        (one["id"], one["nodes"][0]["html"][:200])
        for one in found
        if one["impact"] in ("serious", "critical")
    ]
