#!/usr/bin/env bash
# Installs the Debian packages that the tests run against. `guests` and `postgres` install what those suites need.
set -euo pipefail

packages=(
  haproxy iproute2 iptables openssh-client openssh-server openssl procps socat sudo util-linux
  dnsmasq-base ipxe ipxe-qemu libvirt-clients libvirt-daemon libvirt-daemon-driver-qemu libxml2-utils ovmf qemu-system-x86
  qemu-utils xorriso
)
if [ "${1:-}" = guests ]; then
  packages+=(debian-archive-keyring dosfstools e2fsprogs fdisk mmdebstrap mtools syslinux syslinux-common)
elif [ "${1:-}" = postgres ]; then
  packages+=(golang-go postgresql)
else
  packages+=(chromium-headless-shell cloud-init golang-github-vmware-govmomi-dev golang-go)
fi

dpkg -s "${packages[@]}" >/dev/null 2>&1 && exit
root=$([ "$(id -u)" = 0 ] || echo sudo)
$root apt-get update -qq
$root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
