#!/bin/bash
# Writes cutrace-VERSION-sources.tar beside a wheel: cutrace's source at HEAD, and that of each library
# in the wheel's NOTICE. The LGPL asks that it be offered wherever the wheel is.
set -euo pipefail
wheel=$(realpath "${1:?usage: sources.sh WHEEL}")
name=$(basename "$wheel" | cut -d- -f1,2)-sources
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/$name" "$work/lists/partial"

# The machine's own list of mirrors, for sources. The system's lists stay as they are.
apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Origin: Debian' \
    'Identifier: Packages' | sort -u >"$work/sources.list"
apt=(apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=-
    -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work")
"${apt[@]}" update

git -C "$(dirname "$0")/.." archive --prefix=cutrace/ -o "$work/$name/cutrace.tar.gz" HEAD
cd "$work/$name"
unzip -p "$wheel" '*/licences/NOTICE' >NOTICE
mapfile -t packages < <(grep -oP '^    \S+-dev \S+ \K\S+=\S+$' NOTICE | sort -u)
"${apt[@]}" source --download-only "${packages[@]}"
tar -C "$work" -cf "$(dirname "$wheel")/$name.tar" "$name"
