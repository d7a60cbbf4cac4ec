#!/usr/bin/env bash
# Run the tests. Arguments go to pytest: `-m slow` and `-m flink` choose the longer ones.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/environment.sh"
use_environment .venv-tests --editable '.[train,heif,gcp,aws]' --requirement tests/requirements.txt
cd "$root"
exec python -m pytest "$@"
