# Sourced by `run` and `check`. Creates an environment, and updates it when pyproject.toml or the
# interpreter changes. PYTHON selects the interpreter.
# Usage: prepare_environment DIRECTORY EXTRAS
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
unset PYTHONDONTWRITEBYTECODE  # modules are compiled on first use, which is quicker than all at once

# Prints the real path of a command's base interpreter. Fails if it is older than 3.14.
resolve_interpreter() {
    "$1" -I -c 'import os, sys
if sys.version_info < (3, 14): sys.exit(1)
print(os.path.realpath(sys._base_executable))' 2>/dev/null
}

# A pyenv shim fails unless its version is selected, and .python-version may name a missing one.
resolve_command() {
    resolve_interpreter "$1" ||
        (cd / && resolve_interpreter "$1") ||
        PYENV_VERSION=${1#python} resolve_interpreter "$1"
}

find_interpreter() {
    if [ -n "${PYTHON:-}" ]; then
        resolve_command "$PYTHON" && return
        echo "Error: PYTHON=$PYTHON is not a working Python 3.14 or later." >&2
        return 1
    fi
    local candidate
    for candidate in "python$(<"$root/.python-version")" python3.15 python3 python; do
        resolve_command "$candidate" && return
    done
    echo "Error: hpsearch requires Python 3.14 or later. Add it to PATH, or set PYTHON." >&2
    return 1
}

prepare_environment() {
    local directory="$root/$1" interpreter
    bin="$directory/bin"
    interpreter=$(find_interpreter) || return
    if [ "$(resolve_interpreter "$bin/python")" != "$interpreter" ] || [ ! -e "$bin/pip" ]; then
        "$interpreter" -m venv --clear "$directory"
    fi
    # An editable install holds the project's path, so a moved or copied project installs again.
    local stamp="$directory/installed.toml" expected
    expected=$(echo "# $root$2" && cat "$root/pyproject.toml")
    [ -f "$stamp" ] && [ "$(<"$stamp")" = "$expected" ] && return
    echo "Installing into $directory with $interpreter" >&2
    "$bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
        --editable "$root$2" >&2
    echo "$expected" >"$stamp"
}
