#!/bin/sh
# Install the official client libraries (all, or those named), each in its own directory of .venv-interop/.
# Nothing here builds or downloads Minecraft. An environment is rebuilt only when this file changes.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
environments="$here/../../.venv-interop"
recipe=$(cksum < "$0")

# gym 0.19, which MineRL 0.4 needs, no longer builds on Python 3.12.
make_environment() {
    if python3.11 -c "import ensurepip" 2> /dev/null; then
        python3.11 -m venv "$1"
    elif command -v micromamba > /dev/null; then
        micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge python=3.11 pip
    else
        echo "The official clients need Python 3.11. Put python3.11 or micromamba on PATH." >&2
        exit 1
    fi
}

pip_install() {
    "$directory/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

install_malmoenv() {
    pip_install malmoenv==0.0.8 gym==0.26.2 numpy==2.2.6 lxml==6.0.2
}

install_minerl() {
    pip_install pip==23.0.1 setuptools==65.5.0 wheel==0.38.4
    pip_install gym==0.19.0 numpy==1.23.5  # MineRL's life and location observers use np.float
    (
        export READTHEDOCS=1  # skips the Gradle build of the game
        pip_install minerl==0.4.4 numpy==1.23.5 opencv-python==4.10.0.84 matplotlib==3.10.9 \
            jinja2==3.1.6 lxml==6.0.2 psutil==7.2.2 Pyro4==4.82
    )
    # So that a bridge can run there too.
    pip_install numpy==1.23.5 gymnasium==1.4.0 isal==1.9.1 msgpack==1.2.4 orjson==3.13.0 pyzmq==27.3.0
}

[ $# -gt 0 ] || set -- malmoenv minerl malmo
for client; do
    case $client in
        malmo | malmoenv | minerl) ;;
        *) echo "There is no client '$client'. Name malmo, malmoenv or minerl." >&2 && exit 2 ;;
    esac
    directory="$environments/$client"
    if [ "$client" = malmo ]; then
        sh "$here/install-malmo.sh" "$directory"
    elif [ ! -f "$directory/recipe" ] || [ "$(cat "$directory/recipe")" != "$recipe" ]; then
        echo "Installing the official $client client" >&2
        rm -rf "$directory"
        make_environment "$directory"
        "install_$client"
        echo "$recipe" > "$directory/recipe"
    fi
done
