# shellcheck shell=bash
# Points Moonfuse, the loader and the C compiler at this bundle. build/moonfuse sources it, and so must a shell that
# runs `make` in a generated folder.
MOONFUSE_HOME=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
export MOONFUSE_HOME MOONFUSE_BUILD=$MOONFUSE_HOME/build
export LD_LIBRARY_PATH=$MOONFUSE_HOME/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LIBRARY_PATH=$MOONFUSE_HOME/lib${LIBRARY_PATH:+:$LIBRARY_PATH}
export MOONFUSE_OPENBLAS=$MOONFUSE_HOME/lib/libopenblas.so.0
