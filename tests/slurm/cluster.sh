#!/usr/bin/env bash
# Runs a one-node Slurm cluster on loopback, from Debian's slurm-wlm and munge, until standard input closes.
# Usage: cluster.sh FOLDER PORT. It takes PORT and the next, and prints "ready"; clients need SLURM_CONF=FOLDER/slurm.conf.
set -euo pipefail
folder=$1 port=$2 node=$(hostname -s) user=$(id -un)
# The daemons listen at the address of the machine's name, so unless that is loopback they get a name of their own.
if [ "$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }')" != 127.0.0.1 ] && [ "$node" != localhost ]; then
  exec unshare --uts sh -c 'hostname localhost && exec "$0" "$@"' "$0" "$@"
fi
export PATH=$PATH:/usr/sbin SLURM_CONF=$folder/slurm.conf
mkdir -p "$folder/state" "$folder/spool"
(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")

cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthType=auth/munge
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=$node NodeAddr=127.0.0.1 CPUs=4
PartitionName=test Nodes=ALL Default=YES State=UP
CONF

trap 'timeout 5 scancel --user "$user" || true; kill $(jobs -p) 2>/dev/null; wait' EXIT
munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
  --pid-file="$folder/munged.pid" --seed-file="$folder/munged.seed" >"$folder/munged.log" 2>&1 &
for _ in $(seq 50); do [ -S "$folder/munge.socket" ] || sleep 0.1; done
slurmctld -D >"$folder/slurmctld.log" 2>&1 &
slurmd -D -N "$node" >"$folder/slurmd.log" 2>&1 &

deadline=$((SECONDS + 60))
until [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; do
  [ $SECONDS -lt $deadline ] || { tail "$folder"/*.log >&2; exit 1; }
  sleep 0.3
done
echo ready
cat >/dev/null
