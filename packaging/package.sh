#!/usr/bin/env bash
# package.sh BUILD: packs a finished build as a tarball and a .deb, in that directory. It needs no root.
set -euo pipefail
umask 022
build=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
version=$("$build/ebb-server" --version)
version=${version##* }
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

make_tarball() {
    local name
    name=ebb-$version-linux-$(uname -m)
    cmake --install "$build" --strip --prefix "$stage/$name" >/dev/null
    tar -C "$stage" --owner=0 --group=0 --sort=name -czf "$build/$name.tar.gz" "$name"
    echo "Wrote $build/$name.tar.gz"
}

# library_packages ROOT. dpkg-shlibdeps wants to run in a source package, so it is given an empty one.
library_packages() {
    mkdir "$stage/debian"
    touch "$stage/debian/control"
    (cd "$stage" && dpkg-shlibdeps -O "$1"/usr/bin/*) | sed 's/^shlibs:Depends=//'
}

make_deb() {
    local root=$stage/root architecture libraries control
    architecture=$(dpkg --print-architecture)
    cmake --install "$build" --strip --prefix "$root/usr" >/dev/null
    gzip -9n "$root"/usr/share/man/man1/*
    install -D -m 644 "$here/ebb.conf" "$root/etc/ebb/ebb.conf"
    install -D -m 644 -t "$root/DEBIAN" "$here/debian/conffiles"
    install -t "$root/DEBIAN" "$here"/debian/{postinst,prerm,postrm}
    libraries=$(library_packages "$root")
    control=$(<"$here/debian/control.in")
    control=${control/@VERSION@/"$version"}
    control=${control/@ARCHITECTURE@/"$architecture"}
    control=${control/@MAINTAINER@/"${DEBFULLNAME:-Ebb maintainers} <${DEBEMAIL:-root@localhost}>"}
    control=${control/@SIZE@/"$(du -sk "$root" | cut -f1)"}
    echo "${control/@LIBRARIES@/"$libraries"}" >"$root/DEBIAN/control"
    (cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
    dpkg-deb --root-owner-group --build "$root" "$build/ebb_${version}_$architecture.deb" >/dev/null
    echo "Wrote $build/ebb_${version}_$architecture.deb"
}

make_tarball
make_deb
