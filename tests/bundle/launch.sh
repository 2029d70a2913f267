#!/usr/bin/env bash
# Each program in the bundle's build/ is a copy of this, and runs its namesake in libexec/.
set -eu
self=$(realpath "$0")
# shellcheck source=tests/bundle/env.sh
source "${self%/build/*}/env.sh"
exec "$MOONFUSE_HOME/libexec/${self##*/}" "$@"
