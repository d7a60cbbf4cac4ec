#!/usr/bin/env bash
# Run the tests. Arguments go to pytest: `-m slow` and `-m flink` choose the longer ones,
# and `-n 0` runs them in one process.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/environment.sh"
use_environment .venv-tests --editable '.[train,heif,gcp,aws]' --requirement tests/requirements.txt
cd "$root"
unset PYTHONDONTWRITEBYTECODE  # the tests start hundreds of processes, in several environments
# Tests read our records with Model Garden's decoders. Its requirements name an older TensorFlow.
uv pip install --quiet --no-deps --constraint constraints.txt tf-models-official
exec python -m pytest --numprocesses=2 --dist=loadfile "$@"
