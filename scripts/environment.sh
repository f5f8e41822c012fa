# Sourced by the other scripts: creates $VENV with $PYTHON, installs the project into it, and activates it.
cd "$(dirname "$0")/.."

VENV=${VENV:-.venv}
version_check='import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or newer is required. Set PYTHON to its path.")'
if ! "$VENV/bin/python" -c "$version_check" 2>/dev/null; then
    PYTHON=${PYTHON:-$(command -v "python$(cat .python-version)" || echo python3)}
    "$PYTHON" -c "$version_check"
    "$PYTHON" -m venv --clear "$VENV"
fi
VIRTUAL_ENV=$(cd "$VENV" && pwd)
export VIRTUAL_ENV PATH="$VIRTUAL_ENV/bin:$PATH"

# Installing also builds the JavaScript, so do it again when that or the dependencies change.
checksum=$(find pyproject.toml js/build.mjs js/package-lock.json js/src -type f -exec cksum {} + | sort | cksum)
if [ "$checksum" != "$(cat "$VENV/installed" 2>/dev/null)" ] || [ ! -d nodetool_jupyter/static ] || [ ! -d js/node_modules ]; then
    echo "Installing into $VENV. The first time takes a few minutes."
    python -m pip install --quiet --editable ".[lab,dev]"
    echo "$checksum" >"$VENV/installed"
fi
