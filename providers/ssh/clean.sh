# Takes a node off a host, and then checks that it is gone. Every part can run again.

units='kubelet rke2-server rke2-agent k3s k3s-agent'
# Not /var/lib/rancher/k3s/storage, which holds workloads' volumes, nor the operator's own configuration.
folders='/var/lib/kubelet /etc/kubernetes/pki /etc/kubernetes/tmp /var/lib/etcd/member
  /etc/cni/net.d /var/lib/cni /var/lib/calico /run/calico /run/flannel /run/k3s /var/log/pods /var/log/containers /etc/rancher/node
  /var/lib/rancher/rke2/agent /var/lib/rancher/rke2/server /var/lib/rancher/k3s/agent /var/lib/rancher/k3s/server'
files='/etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/tenure-join.yaml
  /etc/kubernetes/admin.conf /etc/kubernetes/super-admin.conf /etc/kubernetes/controller-manager.conf
  /etc/kubernetes/scheduler.conf /etc/rancher/rke2/rke2.yaml /etc/rancher/rke2/config.yaml.d/90-tenure.yaml
  /etc/rancher/k3s/k3s.yaml /etc/rancher/k3s/config.yaml.d/90-tenure.yaml
  /etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/manifests/kube-apiserver.yaml
  /etc/kubernetes/manifests/kube-controller-manager.yaml /etc/kubernetes/manifests/kube-scheduler.yaml
  /etc/kubernetes/manifests/tenure-kube-vip.yaml /etc/rancher/rke2/config.yaml.d/91-tenure-token.yaml
  /etc/rancher/k3s/config.yaml.d/91-tenure-token.yaml'
# Where a node mounts things. Every other mount is the operator's.
mounts='/var/lib/kubelet/pods/ /var/lib/kubelet/plugins/ /run/k3s/ /run/calico/ /run/netns/cni-
  /run/containerd/io.containerd.grpc.v1.cri/sandboxes/ /run/containerd/io.containerd.sandbox.controller.v1.shim/
  /run/containerd/io.containerd.runtime.v2.task/k8s.io/'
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

# kubeadm's hosts have containerd's own client, and often no crictl. Docker's containers are in another namespace.
k8s_ctr() {
  socket=/run/containerd/containerd.sock
  has ctr && [ -S $socket ] && timeout 120 ctr --address $socket --namespace k8s.io "$@" 2>/dev/null
}

# Prints the interface and the address if the host has its cluster's virtual IP. A killed kube-vip leaves it behind.
virtual_ip() {
  [ -s "$state/virtual-ip" ] && ip -o address show to "$(cat "$state/virtual-ip")" | awk '{ print $2, $4 }'
}

# A path as the kernel lists it: with the links among its folders followed, and in octal escapes.
as_listed() {
  printf '%s/%s' "$(readlink -m "${1%/*}")" "${1##*/}" | sed 's/\\/\\134/g; s/ /\\040/g'
}

# The mount points of a node, deepest first.
node_mounts() {
  for prefix in $mounts; do
    prefix=$(as_listed "$prefix") awk 'index($5, ENVIRON["prefix"]) == 1 { print $5 }' /proc/self/mountinfo
  done | sort -r
}

contains_mount() {
  path="$(as_listed "$1")/" awk 'index($5 "/", ENVIRON["path"]) == 1 { found = 1 } END { exit !found }' /proc/self/mountinfo
}

unmount_node() {
  node_mounts | while read -r escaped; do
    point=$(printf '%b' "$(printf %s "$escaped" | sed 's/\\/\\0/g')")
    timeout 30 umount "$point" || timeout 30 umount -f "$point"
  done 2>/dev/null
}

# Runs a command on each thing in a folder that is the node's.
each_part() {
  for entry in "$2"/* "$2"/.[!.]*; do
    [ -e "$entry" ] || [ -L "$entry" ] || continue
    case $entry in
      # These belong to the operator, or to the file system.
      */agent/images | */agent/etc/containerd/*.tmpl | */agent/etc/containerd/*.toml.d) ;;
      */server/manifests | */server/db/snapshots | */lost+found) ;;
      # These hold something of the operator's, or often have a disk to themselves. They stay, and are emptied.
      */agent/etc | */agent/etc/containerd | */agent/containerd | */server/db | */server/db/etcd | /var/lib/kubelet/pods)
        each_part "$1" "$entry"
        ;;
      # Whatever is mounted would be emptied with it. A bind mount fools every one-file-system option.
      *) contains_mount "$entry" || "$1" "$entry" ;;
    esac
  done
}

remove_part() { rm -rf -- "$1"; }

remove_node() {
  for pid in $(runner) $(runner "$state/job"); do kill -KILL $(with_descendants "$pid") 2>/dev/null; done
  for unit in $units; do
    systemctl disable "$unit"
    systemctl stop "$unit"
  done >/dev/null 2>&1
  [ -n "$(cri_pods)" ] && timeout 120 crictl rmp --all --force >/dev/null 2>&1
  for task in $(k8s_ctr tasks list --quiet); do k8s_ctr tasks delete --force "$task" >/dev/null; done
  kill -KILL $(with_descendants $(shims)) 2>/dev/null
  for container in $(k8s_ctr containers list --quiet); do k8s_ctr containers delete "$container" >/dev/null; done

  unmount_node
  for folder in $folders; do each_part remove_part "$folder"; done
  rmdir /var/lib/etcd/member 2>/dev/null
  rm -f $files /run/netns/cni-* 2>/dev/null
  # These came with the cluster's keys, and can be as secret.
  [ ! -e "$state/host-files" ] || while read -r file; do rm -f -- "$file"; done <"$state/host-files"

  ip link show kube-ipvs0 >/dev/null 2>&1 && has ipvsadm && ipvsadm --clear
  virtual_ip | while read -r link address; do ip address delete "$address" dev "$link"; done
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
  [ -n "$(shims)$(cri_pods)$(k8s_ctr containers list --quiet)" ] && say 'containers'
  mounted=$(node_mounts | head -n 1)
  [ -n "$mounted" ] && say "the mount $mounted"
  for folder in $folders; do [ -n "$(each_part echo "$folder")" ] && say "files in $folder"; done
  for file in $files /run/netns/cni-*; do [ -e "$file" ] && say "the file $file"; done
  for link in $links; do ip link show "$link" >/dev/null 2>&1 && say "the network link $link"; done
  [ -n "$(virtual_ip)" ] && say "the cluster's virtual IP"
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
    leave_note || return
    find "$state" -mindepth 1 -maxdepth 1 ! -name uid -exec rm -rf --one-file-system -- {} + && rm "$state/uid" && rmdir "$state"
  else
    say left
    printf '%s\n' "$found"
  fi
}
