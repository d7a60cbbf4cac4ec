#!/usr/bin/env bash
# Build, validate, read, report on and train with a dataset, in a virtual environment of its own.
#
#   ./run_local.sh                      a small drawn sample, with a few bad files
#   ./run_local.sh PHOTOS [options]     your own folder; options go to `shardwright build`
#   ./run_local.sh --flink [PHOTOS...]  the same on an embedded Flink (needs Java and Maven)
#
# Results go to shardwright-output/ in the working directory, or to $SHARDWRIGHT_OUTPUT.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/scripts/environment.sh"

flink=false
options=()
for word in "$@"; do
    case "$word" in
        -h | --help) sed -n '2,8s/^# \{0,1\}//p' "${BASH_SOURCE[0]}" && exit ;;
        --flink) flink=true ;;
        *) options+=("$word") ;;
    esac
done

use_environment .venv --editable '.[train,heif]'
output=${SHARDWRIGHT_OUTPUT:-shardwright-output}
step() { printf '\n== %s\n' "$1"; }

# One name for each source, however its path is spelled. Inside the source the folder is hidden, or
# the next build would take this run's pictures and tables for inputs.
folder_for() {
    python - "$1" "$output" <<'PYTHON'
import re, sys, zlib
from pathlib import Path

source, output = (Path(path).resolve() for path in sys.argv[1:])
place = sys.argv[1] if "://" in sys.argv[1] else str(source)
searched = next(path for path in (source, *source.parents) if path.exists())
is_glob = re.search(r"[*?[]", str(source.relative_to(searched)))
inside = output.is_relative_to(searched if is_glob else source)
name = re.sub(r"[^A-Za-z0-9._-]", "", source.name).lstrip(".") or "photos"
print(f"{'.' * inside}{name}-{zlib.crc32(place.encode(errors='replace'))}")
PYTHON
}

if ((${#options[@]})) && [[ "${options[0]}" != -* ]]; then
    source_path=${options[0]}
    options=("${options[@]:1}")
    work="$output/$(folder_for "$source_path")"
else
    work="$output/sample"
    source_path="$work/images"
    python "$root/examples/draw_sample.py" "$source_path"
    options=(--size 64 ${options[@]+"${options[@]}"})
fi
if $flink; then
    options+=(--runner=FlinkRunner --parallelism=2)
fi

step "Build"
shardwright build "$source_path" "$work/dataset" ${options[@]+"${options[@]}"}
[[ " ${options[*]-} " == *" --dry-run "* ]] && exit

step "Validate"
shardwright validate "$work/dataset" --deep

step "Read"
python "$root/examples/read_dataset.py" "$work/dataset"

step "Report"
shardwright report "$work/dataset" -o "$work/report.html"

step "Train"
version=$(python -c 'import sys, shardwright as sw; d = sw.open(sys.argv[1]); print(d.version if d.schema.task else "")' "$work/dataset")
if [[ -n "$version" ]]; then
    shardwright train "$work/dataset" --out "$work/run-v$version" --steps 200
else
    echo "There are no labels, so there is nothing to train on."
fi
