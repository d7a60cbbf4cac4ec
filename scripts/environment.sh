# Sourced by run_local.sh and tests/run.sh. It needs only Python 3.11 or newer.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# use_environment NAME PIP_ARGUMENT...: make or update the virtual environment, and activate it.
use_environment() {
    local folder="$root/$1" python="" candidate wanted
    shift
    wanted="$root $* $(cat "$root/pyproject.toml" "$root/constraints.txt" "$root/tests/requirements.txt" | cksum)"
    if [[ "$(cat "$folder/.installed" 2>/dev/null)" != "$wanted" ]]; then
        for candidate in ${PYTHON:+"$PYTHON"} python3 python3.12 python3.11 python3.13; do
            if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
                python=$candidate
                break
            fi
        done
        if [[ -z "$python" ]]; then
            echo "error: Python 3.11 or newer was not found. Install it, or set PYTHON." >&2
            return 1
        fi
        echo "Installing into $folder. This happens once." >&2
        "$python" -m venv --clear "$folder"
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check uv
        # Without bytecode, importing Beam takes three times as long.
        (cd "$root" && "$folder/bin/uv" pip install --quiet --compile-bytecode \
            --python "$folder/bin/python" --constraint constraints.txt "$@")
        echo "$wanted" > "$folder/.installed"
    fi
    export VIRTUAL_ENV="$folder" PATH="$folder/bin:$PATH"
}
