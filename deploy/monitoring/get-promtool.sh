#!/usr/bin/env bash
# Unpacks promtool from Debian's or Ubuntu's package into the folder $1, without
# root. conda-forge's prometheus leaves it out.
set -euo pipefail
mkdir -p "${1:?usage: get-promtool.sh FOLDER}"
bin=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial

apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
# Newer releases give it a package of its own.
"${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus
dpkg-deb --extract ./*.deb files
install files/usr/bin/promtool "$bin"
