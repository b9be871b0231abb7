#!/usr/bin/env bash
# PID 1 of the node that run.sh starts: it boots Kubernetes, and then runs its arguments.
set -euo pipefail
[ $$ = 1 ] || { echo 'Only run.sh may start this: elsewhere it would change the machine.' >&2 && exit 1; }
config=$(dirname "$0")/config
state=/run/node
ip=10.88.0.1
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

mount_private_files() {
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r id controllers _; do
    [ "$id" != 0 ] || continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
  for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
  mount --bind /dev/null /dev/kmsg
  mkdir -p $state/{log,sysctl,tmp}

  # The machine's sysctls become read-only. The six that the kubelet insists on become files that only the node sees.
  for folder in /proc/sys/{kernel,vm,fs}; do mount --bind -o ro $folder $folder; done
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p $state/sysctl)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared / # unshare made the mounts private first, so none propagates out.
}

create_network() {
  busybox hostname node
  busybox ip link set lo up
  busybox ip link add cni0 type bridge
  busybox ip link set cni0 address 02:00:00:00:00:01 up # Otherwise the address would change as pods come and go.
  busybox ip address add $ip/16 dev cni0
  busybox ip route add 10.96.0.0/16 dev cni0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

create_keys() {
  local new=(openssl req -x509 -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
  local leaf=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
  "${new[@]}" -keyout ca.key -out ca.crt -subj /CN=node-ca
  "${new[@]}" "${leaf[@]}" -keyout admin.key -out admin.crt -subj /O=system:masters/CN=admin
  "${new[@]}" "${leaf[@]}" -keyout api.key -out api.crt -subj /CN=api -addext "subjectAltName=IP:$ip,IP:10.96.0.1"
  openssl genrsa -out serviceaccount.key 2048
}

# Writes the image whose container holds a pod's namespaces open.
create_pause_image() {
  tar -C "$(dirname "$(command -v busybox)")" -cf layer.tar busybox
  cat >image.json <<EOT
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"User": "65535", "Cmd": ["/busybox", "sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c1-64)"]}}
EOT
  echo '[{"Config": "image.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
  tar -cf pause.tar manifest.json image.json layer.tar
}

start() { "$@" >"log/$1" 2>&1 </dev/null & }

await() {
  local deadline=$((SECONDS + 600))
  until "$@" >log/await 2>&1; do
    if ((SECONDS > deadline)); then
      tail -n 20 log/* >&2
      echo "The test node did not start: $* still fails." >&2
      exit 1
    fi
    sleep 1
  done
}

# Every component uses the administrator's certificate. None elects a leader, so a busy machine cannot make one resign.
start_kubernetes() {
  local oom_score_adj
  oom_score_adj=$(cat /proc/self/oom_score_adj) # A lower one would need CAP_SYS_RESOURCE.
  start etcd --data-dir etcd
  start containerd --config containerd.toml
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $ip --service-cluster-ip-range 10.96.0.0/16 \
    --tls-cert-file api.crt --tls-private-key-file api.key --client-ca-file ca.crt --authorization-mode RBAC \
    --service-account-issuer https://issuer.test \
    --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true \
    --service-account-key-file serviceaccount.key --service-account-signing-key-file serviceaccount.key \
    --kubelet-client-certificate admin.crt --kubelet-client-key admin.key --kubelet-preferred-address-types InternalIP
  await ctr --namespace k8s.io images import pause.tar
  await kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --root-ca-file ca.crt \
    --service-account-private-key-file serviceaccount.key --flex-volume-plugin-dir volumeplugins --node-monitor-grace-period 10m
  start kube-scheduler --kubeconfig kubeconfig --leader-elect=false
  start kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip $ip --oom-score-adj "$oom_score_adj"
  start kube-proxy --kubeconfig kubeconfig --proxy-mode nftables --cluster-cidr 10.88.0.0/16 --oom-score-adj "$oom_score_adj" \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  start dns kubeconfig $ip:53
  await kubectl wait node/node --for condition=Ready --timeout 5s
  await kubectl get serviceaccount default
}

mount_private_files
create_network
(
  cp -r "$config/." $state
  cd $state
  ln -s "$NODE_CNI_PLUGINS" cni-plugins
  export KUBECONFIG=$state/kubeconfig HOME=$state
  create_keys 2>log/openssl
  create_pause_image
  start_kubernetes
)
echo "The test node is ready after $SECONDS s." >&2
TMPDIR=$state/tmp E2E_KUBECONFIG=$state/kubeconfig E2E_LOAD_IMAGE='ctr --namespace k8s.io images import' "$@"
