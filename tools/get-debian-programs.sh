#!/usr/bin/env bash
# Unpacks promtool and docker-registry from Debian's or Ubuntu's packages into the
# folder $1, without root. conda-forge has neither.
set -euo pipefail
mkdir -p "${1:?usage: get-debian-programs.sh FOLDER}"
bin=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial

apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
# Newer releases give it a package of its own.
"${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus
"${apt[@]}" download docker-registry
for package in ./*.deb; do dpkg-deb --extract "$package" files; done
install files/usr/bin/{promtool,docker-registry} "$bin"
