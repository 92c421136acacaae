#!/usr/bin/env bash
# Builds cloud images of Debian 13 with cloud-init, containerd and Kubernetes, one for each version. It mounts no disk.
# Usage: build-image.sh OUTPUT-FOLDER KUBE-VIP KUBE-VIP-IMAGE FOLDER-WITH-KUBERNETES-PROGRAMS...
set -euo pipefail
output=$1
kube_vip=$2
kube_vip_image=$3
shift 3
work=$(mktemp -d "$output.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
root=$work/root

packages=(
  linux-image-cloud-amd64 systemd-sysv udev dbus cloud-init cloud-guest-utils e2fsprogs fdisk openssh-server sudo
  qemu-guest-agent containerd containernetworking-plugins iproute2 iptables procps busybox-static zstd
  etcd-server openssl
)
# A small initial RAM disk saves an emulated guest half a minute.
mmdebstrap --quiet --variant=apt --include="${packages[*]}" \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --setup-hook='mkdir -p "$1/etc/initramfs-tools/conf.d"' \
  --setup-hook='printf "MODULES=list\nRESUME=none\n" > "$1/etc/initramfs-tools/conf.d/guest"' \
  --customize-hook='printf "virtio_pci\nvirtio_blk\next4\n" >> "$1/etc/initramfs-tools/modules"' \
  --customize-hook='chroot "$1" update-initramfs -u' \
  trixie "$root" http://deb.debian.org/debian

put() { mkdir -p "$(dirname "$root$1")" && cat >"$root$1"; }

install "$kube_vip" "$root/usr/local/bin/kube-vip"
put /etc/fstab <<<'LABEL=root / ext4 defaults 0 0'
put /etc/resolv.conf </dev/null
put /etc/machine-id </dev/null
put /etc/hostname <<<localhost
put /etc/hosts <<<'127.0.0.1 localhost'
put /etc/sysctl.d/kubernetes.conf <<<'net.ipv4.ip_forward = 1'
rm -f "$root"/etc/ssh/ssh_host_*

put /etc/cloud/cloud.cfg.d/90-guest.cfg <<'END'
datasource_list: [NoCloud, None]
ssh_genkeytypes: [ed25519]
locale: false
apt: { preserve_sources_list: true }
system_info: { network: { renderers: [networkd], activators: [networkd] } }
END

# Waking a thread costs an emulator far more than a real processor, and Go's runtime does it all the time. With one thread
# for each program and coarser timers, an idle control plane takes about half as much of a core.
put /etc/systemd/system.conf.d/emulation.conf <<'END'
[Manager]
DefaultEnvironment=GOMAXPROCS=1 GOGC=300 KUBELET_EXTRA_ARGS=--housekeeping-interval=2m
TimerSlackNSec=5ms
END

# The kubelet's service has the settings that Kubernetes' own packages give it.
put /etc/systemd/system/kubelet.service <<'END'
[Unit]
After=containerd.service container-images.service
StartLimitIntervalSec=0
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=10
[Install]
WantedBy=multi-user.target
END

put /etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10.1"
cni.bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/base-spec.json"
options.SystemdCgroup = true
END

# Guests reach no registry, and would take minutes to unpack real container images. So every container gets the guest's own
# /usr, which has the real programs, and each image is only busybox under the name that kubeadm expects.
from_guest() { printf '{ "destination": "%s", "source": "%s", "type": "bind", "options": ["rbind", "ro"] },' "$1" "$1"; }
chroot "$root" ctr oci spec | sed "s|\"mounts\": \[|& $(from_guest /usr) $(from_guest /etc/alternatives)|" | put /etc/containerd/base-spec.json
grep -q /etc/alternatives "$root/etc/containerd/base-spec.json"

images=$work/images
mkdir -p "$images/layer/bin"
cp "$root/usr/bin/busybox" "$images/layer/bin/"
ln -s busybox "$images/layer/bin/sh"
for link in lib lib64 sbin; do ln -s "usr/$link" "$images/layer/$link"; done
tar -C "$images/layer" -cf "$images/layer.tar" .
image_config() {
  cat >"$images/$1.json" <<END
{ "architecture": "amd64", "os": "linux",
  "config": { "Entrypoint": $2, "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin", "GOMAXPROCS=1", "GOGC=300"] },
  "rootfs": { "type": "layers", "diff_ids": ["sha256:$(sha256sum <"$images/layer.tar" | cut -d' ' -f1)"] } }
END
}
image_config pause '["/bin/busybox", "sh", "-c", "trap exit TERM; /bin/busybox sleep 1000000 & wait"]'
image_config kube-vip '["/usr/local/bin/kube-vip"]'
names=$(for kubernetes; do
  "$kubernetes/kubeadm" config images list --kubernetes-version "$("$kubernetes/kubeadm" version --output short)"
done | sed 's/etcd:.*/etcd:3.5.16-0/; s/.*/"&"/' | sort -u | paste -sd,)
cat >"$images/manifest.json" <<END
[{ "Config": "pause.json", "RepoTags": [$names], "Layers": ["layer.tar"] },
 { "Config": "kube-vip.json", "RepoTags": ["$kube_vip_image"], "Layers": ["layer.tar"] }]
END
tar -C "$images" -cf "$root/opt/images.tar" manifest.json pause.json kube-vip.json layer.tar
put /etc/systemd/system/container-images.service <<'END'
[Unit]
Requires=containerd.service
After=containerd.service
Before=cloud-final.service
ConditionPathExists=/opt/images.tar
[Service]
Type=oneshot
ExecStart=/usr/bin/ctr --namespace k8s.io images import /opt/images.tar
ExecStart=/usr/bin/rm /opt/images.tar
[Install]
WantedBy=multi-user.target
END

# In a cluster, a DaemonSet would write this file whenever a node has none.
put /opt/ptp.conflist <<'END'
{ "cniVersion": "1.0.0", "name": "ptp",
  "plugins": [{ "type": "ptp", "ipam": { "type": "host-local", "subnet": "10.244.0.0/24" } }] }
END
put /etc/systemd/system/kubelet.service.d/network.conf <<'END'
[Service]
ExecStartPre=/usr/bin/install -D /opt/ptp.conflist /etc/cni/net.d/10-ptp.conflist
END

chroot "$root" systemctl --quiet enable systemd-networkd container-images
chroot "$root" systemctl --quiet mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer \
  e2scrub_reap.service etcd.service fstrim.timer getty@tty1.service

# Now and then QEMU lets one processor run a breakpoint that the other has just patched out of the booting kernel, which
# panics with "Oops: int3". Nothing is on the disk by then, so the guest simply boots again.
cat >"$work/syslinux.cfg" <<'END'
default linux
label linux
  kernel vmlinuz
  append initrd=initrd root=LABEL=root rw console=ttyS0 quiet mitigations=off panic=1
END

# The first partition has the boot loader and the kernel. cloud-init grows the second.
disk=$work/disk.raw
mebibyte=$((1024 * 1024))
mkdir "$work/output"
for kubernetes; do
  install "$kubernetes"/{kubeadm,kubelet,kube-apiserver,kube-controller-manager,kube-scheduler,kube-proxy} "$root/usr/local/bin/"
  rm -f "$disk"
  truncate --size 3G "$disk"
  printf 'start=1MiB,size=63MiB,type=e,bootable\nstart=64MiB,type=83\n' | sfdisk --quiet "$disk"
  dd if=/usr/lib/syslinux/mbr/mbr.bin of="$disk" conv=notrunc status=none
  mkfs.vfat -F 16 --offset 2048 "$disk" $((63 * 1024)) >/dev/null 2>&1
  mcopy -i "$disk@@$mebibyte" "$root"/boot/vmlinuz-* ::vmlinuz
  mcopy -i "$disk@@$mebibyte" "$root"/boot/initrd.img-* ::initrd
  mcopy -i "$disk@@$mebibyte" "$work/syslinux.cfg" ::
  syslinux --offset $mebibyte --install "$disk"
  mkfs.ext4 -q -L root -d "$root" -E offset=$((64 * mebibyte)) "$disk" 3008M
  qemu-img convert -O qcow2 "$disk" "$work/output/kubernetes-$("$kubernetes/kubeadm" version --output short).qcow2"
done
mv "$work/output" "$output"
