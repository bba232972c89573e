#!/bin/sh
# Install Malmo's official binding in the directory given. It was built for Python 3.5, which only conda still offers.
set -eu

prefix=$1
python=$prefix/bin/python
if "$python" -c 'from malmo import MalmoPython' 2>/dev/null; then
    exit 0
fi

if [ "$(uname -sm)" != "Linux x86_64" ]; then
    echo "The tests of Malmo's binding need Linux on x86-64." >&2
    exit 1
fi
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Malmo's binding needs Python 3.5 from conda-forge. Install micromamba, mamba or conda, and try again." >&2
    exit 1
}

mkdir -p "$prefix"
prefix=$(cd "$prefix" && pwd)
rmdir "$prefix" 2>/dev/null || true  # conda refuses a directory that it did not make
"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge python=3.5 pip
"$python" -m pip install --quiet malmo==0.36.0.0 future==0.18.3
"$python" -c 'from malmo import MalmoPython'
