# Sourced by run_local.sh and tests/run.sh.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The Pythons on which constraints.txt holds, the best tested first.
PYTHON_VERSIONS="3.11 3.12 3.13 3.14"

# check_python PYTHON VERSIONS: print why the pinned packages cannot be installed there, and fail.
# Old Pythons must be able to run this too.
check_python() {
    "$1" -c '
import platform, sys, sysconfig
version = "%d.%d" % sys.version_info[:2]
if sys.version_info < (3, 11) or sys.argv[1] and version not in sys.argv[1].split():
    sys.exit("is Python " + version)
if platform.python_implementation() != "CPython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("is not the standard CPython build, which TensorFlow needs")
if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
    sys.exit("is built for Intel Macs, which have no TensorFlow")
try:
    import ensurepip, venv
except ImportError:
    sys.exit("cannot make virtual environments; on Debian and Ubuntu, install python3-venv")
' "$2" 2>&1
}

# find_python: print $PYTHON if it is set, or else the first Python on the path that works.
find_python() {
    local candidate version problem problems="" versions=$PYTHON_VERSIONS candidates=(python3)
    for version in $versions; do
        candidates+=("python$version")
    done
    if [[ -n "${PYTHON:-}" ]]; then
        candidates=("$PYTHON") versions=""  # whoever names a newer Python may try it
    fi
    for candidate in "${candidates[@]}"; do
        if ! command -v "$candidate" > /dev/null; then
            problem="was not found"
        elif problem=$(check_python "$candidate" "$versions"); then
            echo "$candidate"
            return
        fi
        problems+="  $candidate: ${problem%%$'\n'*}"$'\n'
    done
    printf 'error: no usable Python. Install one of %s, or set PYTHON to its path.\n%s' \
        "${PYTHON_VERSIONS// /, }" "$problems" >&2
    return 1
}

# use_environment NAME PIP_ARGUMENT...: make or update the virtual environment, and activate it.
use_environment() {
    local folder="$root/$1" python wanted
    shift
    wanted="$root $* $(cat "$root/pyproject.toml" "$root/constraints.txt" "$root/tests/requirements.txt" | cksum)"
    if [[ "$(cat "$folder/.installed" 2>/dev/null)" != "$wanted" ]]; then
        python=$(find_python) || return
        echo "Installing into $folder. This happens once." >&2
        "$python" -m venv --clear "$folder"
        "$folder/bin/python" -m pip install --quiet --disable-pip-version-check uv
        # Without bytecode, importing Beam takes three times as long.
        (cd "$root" && "$folder/bin/uv" pip install --quiet --compile-bytecode \
            --python "$folder/bin/python" --constraint constraints.txt "$@")
        echo "$wanted" > "$folder/.installed"
    fi
    # An editable install leaves our own source without bytecode.
    "$folder/bin/python" -m compileall -q "$root/pipeline" "$root/transforms" || true
    export VIRTUAL_ENV="$folder" PATH="$folder/bin:$PATH"
}
