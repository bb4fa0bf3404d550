#!/usr/bin/env bash
# Makes localhost/servers:lab from Debian's nginx, gunicorn and PostgreSQL, once, and prints the path of its archive.
# The packages are unpacked and never installed, so nothing starts on this machine. It needs the network, which the lab lacks.
set -euo pipefail

ARCHIVE=${XDG_CACHE_HOME:-$HOME/.cache}/probeguard-lab/servers.tar
if [[ ! -f $ARCHIVE ]]; then
  work=$(mktemp -d); trap 'rm -rf "$work"' EXIT
  root=$work/root
  mkdir -p "$work/debs/partial" "$root/tmp" "${ARCHIVE%/*}"; : >"$work/status"
  apt-get update -qq
  # With an empty list of installed packages, apt fetches every dependency.
  apt-get install -qq -y --download-only --no-install-recommends -o APT::Sandbox::User=root \
    -o Dir::State::status="$work/status" -o Dir::Cache="$work" -o Dir::Cache::archives="$work/debs" \
    nginx gunicorn postgresql dash coreutils
  # Only PostgreSQL's JIT needs LLVM, which is larger than all the rest.
  rm -f "$work"/debs/lib{llvm,z3}*.deb
  for deb in "$work"/debs/*.deb; do dpkg -x "$deb" "$root"; done
  chmod 1777 "$root/tmp"
  echo 'server:x:1000:1000::/tmp:/bin/sh' >"$root/etc/passwd"
  postgres=$(cd "$root"; echo usr/lib/postgresql/*/bin)

  container=$(buildah from scratch)
  buildah copy -q "$container" "$root" /
  buildah config --user 1000:1000 --workingdir /tmp --env "PATH=/$postgres:/usr/sbin:/usr/bin:/bin" "$container"
  buildah commit -q --rm "$container" "docker-archive:$work/image.tar:localhost/servers:lab"
  mv "$work/image.tar" "$ARCHIVE"
fi >&2
echo "$ARCHIVE"
