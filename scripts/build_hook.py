"""Build the JavaScript bundles into the wheel. npm enforces the Node version in js/package.json."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (npm := shutil.which("npm")) is None:
            raise RuntimeError("Building nodetool-jupyter requires Node.js 26 or newer, and npm is not on PATH.")
        for arguments in (["ci", "--ignore-scripts"], ["run", "build"]):
            subprocess.run([npm, *arguments], cwd=Path(self.root, "js"), check=True)
