# What Tenure does on a host, as root. Each action is a function, and says its result with `say`.
# The caller sets `uid`, `script` for `prepare` and `start_job`, `job` for that and `job_progress`, `note` for `clean` and
# `release`, `bytes` for `output`, and `paths` for `read_files`.

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
state=/var/lib/tenure
# Says whose data a host without a machine has. It is apart from the state, which goes with the machine.
reservation=/var/lib/tenure-reservation
boot=$(cat /proc/sys/kernel/random/boot_id)

say() { printf 'tenure: %s\n' "$*"; }

carries_uid() { [ "$(readlink "$state/uid" 2>/dev/null)" = "$uid" ]; }

require_uid() {
  carries_uid && return
  echo "the host does not carry this machine's UID" >&2
  return 1
}

# Says why the host cannot be given to this machine, if it cannot.
inspect() {
  carries_uid && return
  if [ -L "$state/uid" ]; then
    say "it carries the UID of machine $(readlink "$state/uid")"
    return
  fi
  for file in /etc/kubernetes/kubelet.conf /var/lib/kubelet/pki/kubelet-client-current.pem /var/lib/etcd/member \
    /var/lib/rancher/*/agent/kubelet.kubeconfig /var/lib/rancher/*/server/db/etcd/member \
    /var/lib/rancher/*/server/db/state.db; do
    if [ -e "$file" ]; then
      say "it is or was a node that Tenure did not make: it has $file"
      return
    fi
  done
  return 0
}

# Says the note that the last machine has left, or an empty line, and then what `inspect` says.
survey() {
  say "$([ ! -e "$reservation" ] || { head -c 2000 "$reservation" | tr -d '\n' | grep . || echo unreadable; })"
  inspect
}

leave_note() { printf '%s\n' "$note" >"$reservation.$$" && mv "$reservation.$$" "$reservation"; }

# Marks the host as this machine's, and leaves the script for `start`.
prepare() {
  refusal=$(inspect)
  if [ -n "$refusal" ]; then
    printf '%s\n' "$refusal"
    return
  fi
  umask 077
  mkdir -p "$state"
  # A symbolic link is made whole or not at all, and only once.
  carries_uid || ln -s "$uid" "$state/uid" || return
  rm -f "$reservation"
  [ -L "$state/started" ] && return
  printf %s "$script" >"$state/script.$$" && mv "$state/script.$$" "$state/script"
}

# Runs the script in a folder once, apart from this connection, so that it survives the connection's end.
start() {
  require_uid && cd "${1:-$state}" || return
  # The runner itself decides whether it is the first, so no moment exists at which a lost connection loses the start.
  # Without the last `exit`, many shells would give their process to `mv`, and the runner would look dead too early.
  setsid sh -c 'ln -s "$1 $$" started 2>/dev/null || exit
    sh script >log 2>&1
    echo $? >status.new; rm -f script user-data; mv status.new status; exit' tenure-join "$boot" </dev/null >/dev/null 2>&1 &
  for _ in $(seq 100); do
    [ -L started ] && return
    sleep 0.1
  done
  return 1
}

# Prints the ID of the runner in a folder while that lives. After a reboot the ID means nothing.
runner() {
  set -- $(readlink "${1:-$state}/started" 2>/dev/null)
  [ "${1:-}" = "$boot" ] && grep -qs tenure-join "/proc/$2/cmdline" && echo "$2"
}

# Says `running`, `done`, or how the script failed.
progress() {
  folder=${1:-$state}
  if ! carries_uid; then
    say "the host no longer carries this machine's UID"
  elif [ -n "$(runner "$folder")" ]; then
    say running
  elif [ ! -e "$folder/status" ]; then
    say "$(cat "$folder/stage" 2>/dev/null || echo 'the script') was cut short, perhaps by a reboot"
  elif [ "$(cat "$folder/status")" = 0 ]; then
    say done
  else
    say "$(cat "$folder/stage" 2>/dev/null || echo 'the script') ended with status $(cat "$folder/status")"
  fi
}

# A job is a later script, with a folder of its own. The link `job` leads to the latest, and none starts while that runs.
start_job() {
  require_uid || return
  own=$state/jobs/$job
  [ -L "$own/started" ] || [ -n "$(runner "$state/job")" ] && return
  (umask 077 && mkdir -p "$own" && printf %s "$script" >"$own/script.$$") && mv "$own/script.$$" "$own/script" || return
  ln -sfn "jobs/$job" "$state/job" && start "$own"
}

# Says `notStarted`, or what `progress` says.
job_progress() {
  if [ -L "$state/jobs/$job/started" ] || ! carries_uid; then
    progress "$state/jobs/$job"
  elif [ -n "$(runner "$state/job")" ]; then
    say running
  else
    say notStarted
  fi
}

# Says the content of each file, in base64, and an empty line for one that is missing.
read_files() {
  require_uid || return
  for path in $paths; do
    content=$([ ! -e "$path" ] || base64 <"$path") || return
    say "$(printf %s "$content" | tr -d '\n')"
  done
}

# Says the last `bytes` of the scripts' output, in base64, so that nothing in it can pass for a result.
output() {
  carries_uid || return 0
  say "$(tail -q -c "$bytes" "$state/log" "$state/job/log" 2>/dev/null | tail -c "$bytes" | base64 | tr -d '\n')"
}

# Says the host's name, its hardware ID, the UID that it carries, and its addresses, a line each.
identify() {
  say "$(cat /proc/sys/kernel/hostname)"
  say "$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"
  say "$(readlink "$state/uid" 2>/dev/null)"
  say $(ip -o address show scope global 2>/dev/null | awk '{ sub("/.*", "", $4); print $4 }')
}

# Marks a host that may be a node already as this machine's.
adopt() {
  umask 077
  mkdir -p "$state"
  carries_uid || ln -s "$uid" "$state/uid" || return
  rm -f "$reservation"
}

# Takes the mark off, last. The note of the cluster's virtual IP stays, because a later clean-up needs it.
release() {
  carries_uid || return 0
  leave_note || return
  find "$state" -mindepth 1 -maxdepth 1 ! -name uid ! -name virtual-ip -exec rm -rf --one-file-system -- {} + &&
    rm "$state/uid" || return
  rmdir "$state" 2>/dev/null
  return 0
}

# Reboots a moment later, so that this connection can end first.
restart() {
  require_uid || return
  setsid sh -c 'sleep 1; systemctl reboot' </dev/null >/dev/null 2>&1 &
}
