# Sourced by the other scripts: makes .venv in the checkout, and enters it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -d .venv ] || "$(command -v "python$(<.python-version)" || echo python3)" -m venv .venv
source .venv/bin/activate
# huggingface_hub passes this value to a socket as a timeout in seconds, and a very large one overflows there.
if [[ "${HF_HUB_ETAG_TIMEOUT:-}" =~ ^[0-9]+$ ]] && ((HF_HUB_ETAG_TIMEOUT > 1500)); then
    export HF_HUB_ETAG_TIMEOUT=1500
fi
