"""Finds Chromium. Run as a script, it installs one if there is none, and fails if it cannot."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import Error, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"


def launch(playwright):
    """A named or installed browser, or else Playwright's own."""
    found = (shutil.which(name) for name in (*NAMES, MAC_CHROME))
    return playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or next(filter(None, found), None))


def works():
    with sync_playwright() as playwright:
        try:
            launch(playwright).close()
        except Error:
            return False
    return True


def installers():
    if Path("/usr/bin/apt-get").exists() and os.geteuid() == 0:
        yield ["sh", "-c", "apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium"]
    yield [sys.executable, "-m", "playwright", "install", "chromium"]


if __name__ == "__main__":
    ready = works() or any(subprocess.run(command, check=False).returncode == 0 and works() for command in installers())
    sys.exit(0 if ready else 1)
