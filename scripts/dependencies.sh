# shellcheck shell=bash
# What ./dev installs: Debian's packages from packages.txt, and the servers that tests and benchmarks compare with.

# packages_of GROUP...
packages_of() {
    awk -v groups=" $* " 'index(groups, " " $1 " ") && NF > 1 && !seen[$2]++ { print $2 }' packages.txt
}

# need GROUP...: installs what the groups lack or, without the right to, prints the command and fails.
need() {
    local package missing=() as_root=(env)
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so you need the equivalents of: $(packages_of "$@" | xargs)" >&2
        return
    fi
    for package in $(packages_of "$@"); do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] || missing+=("$package")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0

    echo "Missing packages: ${missing[*]}" >&2
    if [[ $EUID -ne 0 ]]; then
        if ! sudo -n true 2>/dev/null && ! { [[ -t 0 ]] && command -v sudo >/dev/null && sudo -v; }; then
            echo "Run this as root, then try again:" >&2
            echo "    apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
            exit 1
        fi
        as_root=(sudo env)
    fi
    "${as_root[@]}" apt-get update -qq || echo "Going on with the package lists as they are." >&2
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "${missing[@]}"
}

# fetch_from_conda FOLDER PROGRAM PACKAGE...: unless the folder has that program already.
fetch_from_conda() {
    [[ ! -x $EBB_PEERS/$1/bin/$2 ]] && command -v micromamba >/dev/null || return 0
    echo "Fetching ${*:3} from conda-forge" >&2
    micromamba create -y -q -p "$EBB_PEERS/$1" --override-channels -c conda-forge "${@:3}"
}

# unpack_service PACKAGE DIRECTORY
unpack_service() {
    [[ ! -d $2/usr/share/doc/$1 ]] && command -v apt-get >/dev/null || return 0
    mkdir -p "$2"
    (cd "$2" && apt-get download -qq -o APT::Sandbox::User=root "$1" && dpkg-deb -x "$1"_*.deb . && rm "$1"_*.deb)
}

# A peer that cannot be had is no error: what needs it is skipped, and says so.
fetch_peers() {
    local package services=$PWD/build/peers/debian
    export EBB_PEERS=${EBB_PEERS:-$PWD/build/peers}
    export PATH=$PATH:$services/usr/bin:$services/usr/sbin
    fetch_from_conda valkey valkey-server valkey-server=9.1 || echo "Going on without Valkey." >&2
    fetch_from_conda redis redis-server redis-server=8.8 || echo "Going on without Redis." >&2
    for package in $(packages_of service); do
        unpack_service "$package" "$services" || echo "Going on without $package." >&2
    done
}

# A Python of its own, with newer libraries than Debian has.
fetch_python_clients() {
    fetch_from_conda python celery python=3.12 redis-py=7.4 rq=2.4 celery=5.6
}

# The client libraries that the tests run under Node.js.
fetch_node_clients() {
    local folder=tests/integration/clients
    [[ ! $folder/node_modules/.package-lock.json -nt $folder/package-lock.json ]] || return 0
    npm ci --prefix $folder --ignore-scripts --no-audit --no-fund --loglevel=error
}
