#!/usr/bin/env bash
# Writes the folder that `allotter replay FOLDER` reads. It only reads from Slurm.
# Run it as a user who may see everybody's jobs.
set -euo pipefail

if [[ $# -lt 1 || $# -gt 2 || $1 == -* || ! ${2:-30} =~ ^[1-9][0-9]{0,3}$ ]]; then
    echo "usage: $0 NEW_FOLDER [DAYS, by default 30]" >&2
    exit 2
fi
folder=$1
days=${2:-30}

# UTC has no repeated hour.
export TZ=UTC
unset SLURM_TIME_FORMAT
end=$(date +%FT%T)
start=$(date -d "$days days ago" +%FT%T)
cluster=$(scontrol show config | awk '$1 == "ClusterName" { print $3 }')

mkdir "$folder"
cd "$folder"

required() {
    "${@:2}" >"$1.part"
    mv "$1.part" "$1"
}

optional() {
    if "${@:2}" >"$1.part"; then
        mv "$1.part" "$1"
    else
        rm "$1.part"
        echo "warning: $1 is left out, since $2 failed" >&2
    fi
}

printf 'Start=%s\nEnd=%s\nTimeZone=UTC\n' "$start" "$end" >period.txt
required nodes.txt scontrol --all show nodes
required jobs.txt sacct -a -X -D -P --noconvert -S "$start" -E "$end" \
    -o JobID,User,Account,QOS,Partition,Reservation,Submit,Eligible,Start,End,Elapsed,Suspended,Timelimit,State,NodeList,ReqTRES,AllocTRES
optional config.txt scontrol show config
optional partitions.txt scontrol --all show partition
optional associations.txt sacctmgr -P show assoc cluster="$cluster" \
    format=ID,ParentName,Account,User,Partition,Share,GrpJobs,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall,MaxJobs,MaxJobsAccrue
optional qos.txt sacctmgr -P show qos
optional reservations.txt sacctmgr -P show reservation cluster="$cluster" start="$start" end="$(date -d '1 year' +%F)" \
    format=Name,TRES,Start,End,NodeNames,Flags
optional events.txt sacctmgr -P show event cluster="$cluster" start="$start" event=node \
    format=NodeName,Start,End,State
