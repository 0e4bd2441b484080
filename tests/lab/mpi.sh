#!/bin/bash
# Fetches an MPI into target/mpi, once, and prints the path of a file for --worker-setup that chooses it.
#
#   mpi.sh mpich|mvapich|intel|openmpi5
#
# Intel's comes from its own wheel, and the others from conda-forge.
set -euo pipefail

name=${1:-}
folder=$(readlink -m "${CARGO_TARGET_DIR:-$(dirname "$0")/../../target}/mpi/$name")
from_conda() { micromamba create -q -y -p "$folder" -c conda-forge "$1"; }

mkdir -p "${folder%/*}"
exec 9>"${folder%/*}/lock"
flock 9
if [[ ! -f $folder/setup.sh ]]; then
    rm -rf "$folder"
    case $name in
    mpich) from_conda mpich=5.0 ;;
    mvapich) from_conda mvapich=4.1 ;;
    openmpi5) from_conda openmpi=5.0 ;;
    intel) python3 -m pip -q install --root-user-action ignore --ignore-installed --prefix "$folder" impi-rt==2021.18.1 ;;
    *) sed -n '2,6s/^# \?//p' "$0"; exit 2 ;;
    esac >&2
    {
        echo "export PATH=$folder/bin:\$PATH"
        # Intel's vars.sh sets these too.
        [[ $name != intel ]] || echo "export I_MPI_ROOT=$folder LD_LIBRARY_PATH=$folder/lib FI_PROVIDER_PATH=$folder/lib"
    } >"$folder/setup.sh"
fi
echo "$folder/setup.sh"
