# Takes a node off a host, and then checks that it is gone. Every part can run again.

units='kubelet rke2-server rke2-agent k3s k3s-agent'
# Not /var/lib/rancher/k3s/storage, which holds workloads' volumes, nor the operator's own configuration.
folders='/var/lib/kubelet /etc/kubernetes/manifests /etc/kubernetes/pki /etc/kubernetes/tmp /var/lib/etcd/member
  /etc/cni/net.d /var/lib/cni /var/lib/calico /run/calico /run/flannel /run/k3s /var/log/pods /var/log/containers /etc/rancher/node
  /var/lib/rancher/rke2/agent /var/lib/rancher/rke2/server /var/lib/rancher/k3s/agent /var/lib/rancher/k3s/server'
files='/etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/tenure-join.yaml
  /etc/kubernetes/admin.conf /etc/kubernetes/super-admin.conf /etc/kubernetes/controller-manager.conf
  /etc/kubernetes/scheduler.conf /etc/rancher/rke2/rke2.yaml /etc/rancher/rke2/config.yaml.d/90-tenure.yaml
  /etc/rancher/k3s/k3s.yaml /etc/rancher/k3s/config.yaml.d/90-tenure.yaml'
links='cni0 flannel.1 flannel-v6.1 flannel.4096 flannel-v6.4096 flannel-wg flannel-wg-v6 vxlan.calico vxlan-v6.calico
  cilium_host cilium_net cilium_vxlan cilium_wg0 kube-ipvs0 kube-bridge nodelocaldns'
rules='KUBE-|CNI-|cali[-:]|CILIUM|FLANNEL|flanneld|NodeLocal DNS Cache'

has() { command -v "$1" >/dev/null 2>&1; }

# The processes that hold Kubernetes' containers. They outlive the kubelet and the runtime by design.
shims() { pgrep -f '^[^ ]*containerd-shim[^ ]* .*-namespace k8s\.io'; }

with_descendants() {
  for pid in "$@"; do
    echo "$pid"
    with_descendants $(pgrep -P "$pid")
  done
}

cri_pods() { has crictl && timeout 20 crictl pods --quiet 2>/dev/null; }

# The mount points below a folder, deepest first, still in the kernel's octal escapes.
mounts_below() {
  prefix="$(printf %s "$1" | sed 's/\\/\\134/g; s/ /\\040/g')" awk 'index($5, ENVIRON["prefix"]) == 1 { print $5 }' /proc/self/mountinfo | sort -r
}

unmount_below() {
  mounts_below "$1" | while read -r escaped; do
    point=$(printf '%b' "$(printf %s "$escaped" | sed 's/\\/\\0/g')")
    timeout 30 umount "$point" || timeout 30 umount -f "$point"
  done 2>/dev/null
}

# What is in a folder, but for the container images that an operator put there, and what belongs to its file system.
contents() {
  folder=$1
  shift
  find "$folder" -mindepth 1 -maxdepth 1 ! -name lost+found ! -path '*/agent/images' "$@"
}

each_folder() {
  for name in $folders; do
    [ -d "$name" ] && "$1" "$(readlink -f "$name")"
  done
}

empty_folder() {
  unmount_below "$1/"
  # A volume that is still mounted would be emptied with it. A bind mount fools every one-file-system option.
  [ -n "$(mounts_below "$1/")" ] || contents "$1" -exec rm -rf -- {} +
}

check_folder() {
  mounted=$(mounts_below "$1/" | head -n 1)
  if [ -n "$mounted" ]; then
    say "the mount $mounted"
  elif [ -n "$(contents "$1")" ]; then
    say "files in $1"
  fi
}

remove_node() {
  pid=$(runner) && kill -KILL $(with_descendants "$pid") 2>/dev/null
  for unit in $units; do
    systemctl disable "$unit"
    systemctl stop "$unit"
  done >/dev/null 2>&1
  [ -n "$(cri_pods)" ] && timeout 120 crictl rmp --all --force >/dev/null 2>&1
  kill -KILL $(with_descendants $(shims)) 2>/dev/null

  each_folder empty_folder
  rmdir /var/lib/etcd/member 2>/dev/null
  unmount_below /run/netns/cni-
  rm -f $files /run/netns/cni-* 2>/dev/null

  ip link show kube-ipvs0 >/dev/null 2>&1 && has ipvsadm && ipvsadm --clear
  for link in $links; do ip link delete "$link" 2>/dev/null; done
  for tables in iptables ip6tables; do
    saved=$($tables-save 2>/dev/null) && printf '%s\n' "$saved" | grep -Eq "$rules" &&
      printf '%s\n' "$saved" | grep -Ev "$rules" | $tables-restore
  done
  has nft && for family in ip ip6; do nft delete table $family kube-proxy 2>/dev/null; done
}

# Says each part of a node that is on the host.
check_node() {
  for unit in $units; do
    systemctl is-active --quiet "$unit" 2>/dev/null && say "the running service $unit"
    [ "$(systemctl is-enabled "$unit" 2>/dev/null)" = enabled ] && say "the enabled service $unit"
  done
  pgrep -x 'kubelet|rke2|k3s|k3s-server|k3s-agent' >/dev/null && say 'a kubelet or agent process'
  [ -n "$(shims)$(cri_pods)" ] && say 'containers'
  each_folder check_folder
  for file in $files /run/netns/cni-*; do [ -e "$file" ] && say "the file $file"; done
  for link in $links; do ip link show "$link" >/dev/null 2>&1 && say "the network link $link"; done
  { iptables-save; ip6tables-save; } 2>/dev/null | grep -Eq "$rules" && say 'firewall rules'
  return 0
}

# Says nothing if the host is clean. Otherwise it says `foreign` or `left`, and then what is there.
clean() {
  if ! carries_uid; then
    found=$(inspect)
    [ -z "$found" ] || { say foreign; printf '%s\n' "$found"; }
    return 0
  fi
  for tool in pgrep ip systemctl; do
    has $tool || { echo "it has no $tool, so nothing can be checked" >&2; return 1; }
  done
  remove_node
  # Killed processes take a moment to let go of their mounts.
  [ -z "$(check_node)" ] || { sleep 1; remove_node; }
  found=$(check_node)
  # The mark goes last: without it, a second try would not be allowed to finish the job.
  if [ -z "$found" ]; then
    find "$state" -mindepth 1 -maxdepth 1 ! -name uid -exec rm -rf --one-file-system -- {} + && rm "$state/uid" && rmdir "$state"
  else
    say left
    printf '%s\n' "$found"
  fi
}
