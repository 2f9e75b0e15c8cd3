#!/usr/bin/env bash
# assemble.sh BUILD ROOT: lays out the image's files, from a finished build and this system's libraries.
set -euo pipefail
umask 022
build=$1 root=$2
here=$(dirname "$(realpath "$0")")

install -D -s -t "$root/usr/bin" "$build/ebb-server" "$build/ebb"
install -D -m 644 -t "$root/etc/ebb" "$here/ebb.conf"
echo 'ebb:x:65532:65532::/data:/sbin/nologin' >"$root/etc/passwd"
echo 'ebb:x:65532:' >"$root/etc/group"
cp -L /etc/os-release "$root/etc/"

# Scanners of vulnerabilities read status.d, and the libraries' licences ask for their copyright files.
mkdir -p "$root/var/lib/dpkg/status.d"
mapfile -t libraries < <(ldd "$root"/usr/bin/* | awk '/\(0x/ && $(NF - 1) ~ /^\// { print $(NF - 1) }' | sort -u)
patterns=()
for library in "${libraries[@]}"; do
    install -D "$library" "$root$library"
    file=$(realpath "$library")
    patterns+=("*${file#/usr}")
done
for package in $(dpkg-query --search "${patterns[@]}" | cut -d: -f1 | sort -u); do
    dpkg-query --status "$package:$(dpkg --print-architecture)" >"$root/var/lib/dpkg/status.d/$package"
    install -D -m 644 -t "$root/usr/share/doc/$package" "/usr/share/doc/$package/copyright"
done
