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

# Prints the given fields with commas between them, less those that this release of sacctmgr does not know.
known_fields() {
    local field known=
    for field; do
        if sacctmgr show qos format="$field" >/dev/null 2>&1; then
            known+=,$field
        fi
    done
    echo "${known#,}"
}

# Prints the jobs with tabs between cells. Commands and --export can hold secrets, so a submit line
# goes from sacct straight into a filter, which keeps the scheduling options alone.
list_jobs() {
    local columns=JobID,User,Account,QOS,Partition,Reservation,Submit,Eligible,Start,End,Elapsed,Suspended
    columns+=,Timelimit,State,NodeList,ReqTRES,AllocTRES,JobIDRaw
    local offered column mark
    offered=$(sacct --helpformat)
    for column in Constraints SubmitLine; do
        if [[ $offered == *"$column"* ]]; then
            columns+=,$column
        fi
    done
    # A submit line can hold tabs, newlines and whatever looks like a row, but not this.
    mark=@$(od -An -N8 -tx1 /dev/urandom | tr -d ' \n')@
    sacct -M "$cluster" -a -X -D -P --delimiter="$mark" --noconvert -S "$start" -E "$end" -o "$columns" |
        LC_ALL=C awk -F "$mark" "$filter"
}

# sacct joins a submit line's arguments with spaces and drops their quotes. So in `--comment 'try -p hunter2'`
# the last two words look like an option, and the filter stops wherever it is in doubt.
filter=$(
    cat <<'AWK'
BEGIN {
    # These options are kept, each if its value in lower case has this form.
    name = "[a-z0-9_][-a-z0-9_.]*"
    hosts = "[a-z0-9_[][][a-z0-9_.,-]*"
    counted = name "([:=/@]" name ")*"
    after = "(singleton|[0-9_]+|after(any|ok|notok|corr|burstbuffer)?(:[0-9][0-9_*+]*)+)"
    moment = "(now|today|tomorrow|midnight|noon|elevenses|fika|teatime|[0-9][-0-9:/.t]*(am|pm)?)"
    keep("ntasks ntasks-per-node cpus-per-task", "[0-9]+k?")
    keep("nodes", "[0-9]+k?([-,:][0-9]+k?)*")
    keep("mem mem-per-cpu", "[0-9]+([kmgt]b?)?")
    keep("array", "[0-9]+([-,:][0-9]+)*(%[0-9]+)?")
    keep("dependency", after "([,?]" after ")*")
    keep("begin", moment "([+][0-9]+((second|minute|hour|day|week)s?)?)?")
    keep("partition", name "(," name ")*")
    keep("reservation", name "(," name ")*")
    keep("nodelist exclude", hosts)
    keep("constraint", "[][a-z0-9_.,&|()*!:=-]+")
    keep("licenses gres", counted "([,;|]" counted ")*")
    keep("gpus gpus-per-node gpus-per-task", "(" name ":)?[0-9]+(,(" name ":)?[0-9]+)*")
    keep("nice", "([-+]?[0-9]+)?")
    keep("exclusive", "(user|mcs|topo)?")
    keep("requeue", "(expedite)?")
    keep("hold oversubscribe no-requeue", "")
    add(holds_names, "partition reservation nodelist exclude constraint licenses gres gpus gpus-per-node gpus-per-task")

    # These are stepped over. They take no value, a value of one word, or a text that may go on after a space.
    # Any other option ends the line, and that is meant for --wrap, --export and --comment too.
    add(bare, "bell contiguous disable-status exact ignore-pbs immediate interactive kill-on-bad-exit label")
    add(bare, "multi-prog no-bell no-kill no-shell overcommit overlap parsable preserve-env propagate pty quiet")
    add(bare, "quit-on-interrupt reboot spread-job unbuffered use-min-nodes verbose wait whole x11")
    add(one_word, "account clusters core-spec cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu deadline")
    add(one_word, "distribution extra-node-info gid gpu-bind gpu-freq gpus-per-socket gres-flags hint jobid")
    add(one_word, "kill-on-invalid-dep mail-type mem-bind mem-per-gpu mincpus mpi ntasks-per-core ntasks-per-gpu")
    add(one_word, "ntasks-per-socket open-mode priority qos signal sockets-per-node switches")
    add(one_word, "threads-per-core time time-min tmp tres-per-task uid wait-all-nodes")
    add(text, "chdir error input job-name mail-user output prefer wckey")

    n = split("A account a array B extra-node-info b begin C constraint c cpus-per-task D chdir d dependency" \
        " E preserve-env e error G gpus H hold I immediate i input J job-name K kill-on-bad-exit k no-kill" \
        " L licenses l label M clusters m distribution N nodes n ntasks O overcommit o output p partition" \
        " Q quiet q qos S core-spec s oversubscribe t time u unbuffered v verbose W wait w nodelist" \
        " X disable-status x exclude", pairs, " ")
    for (i = 1; i < n; i += 2) long_for[pairs[i]] = pairs[i + 1]

    learn_names("nodes.txt")
    learn_names("licences.txt")
    learn_names("reservations.txt")
}

function add(set, list,    n, items) {
    for (n = split(list, items, " "); n; n--) set[items[n]] = 1
}

function keep(list, pattern,    n, items) {
    for (n = split(list, items, " "); n; n--) form[items[n]] = "^" pattern "$"
}

# Notes the words of a file that is exported anyway. For the sake of node[1-4], node1 gives node too.
function learn_names(file,    line, n, parts) {
    while ((getline line <file) > 0)
        for (n = split(line, parts, /[^A-Za-z0-9]+/); n; n--) {
            site_has[parts[n]] = 1
            sub(/[0-9]+$/, "", parts[n])
            site_has[parts[n]] = 1
        }
}

function names_are_known(value,    n, parts) {
    for (n = split(value, parts, /[^A-Za-z0-9]+/); n; n--)
        if (parts[n] ~ /[A-Za-z]/ && !(parts[n] in site_has)) return 0
    return 1
}

# Slurm takes any unambiguous beginning of a name, as in --depend.
function in_full(option,    full, found, matches) {
    if (option == "tasks-per-node") return "ntasks-per-node"
    if (option in form) return option
    for (full in form)
        if (index(full, option) == 1) { found = full; matches++ }
    return matches == 1 ? found : option
}

function needs_value(option) {
    if (option == "wait") return program == "srun"
    return option in one_word || option in text || (option in form && "" !~ form[option])
}

# Keeps an option or steps over it, and says whether to go on.
function take(option, value) {
    if (option in form) {
        if (tolower(value) !~ form[option]) return 0
        # After a text, this may be the rest of that text. So it may name only what the site has.
        if (after_text && option in holds_names && !names_are_known(value)) return 0
        kept = kept " --" option (value == "" ? "" : "=" value)
        return 1
    }
    if (option in text) return after_text = 1
    return option in bare || option in one_word || (option == "export" && value ~ /^(ALL|NONE|NIL)$/)
}

function take_long(word,    equals, option) {
    equals = index(word, "=")
    if (equals) return take(in_full(substr(word, 1, equals - 1)), substr(word, equals + 1))
    option = in_full(word)
    return take(option, needs_value(option) || option == "export" ? words[++at] : "")
}

# One word can hold several short options, as in -Hn4.
function take_short(letters,    option) {
    while (letters != "") {
        option = long_for[substr(letters, 1, 1)]
        letters = substr(letters, 2)
        if (needs_value(option)) return take(option, letters == "" ? words[++at] : letters)
        if (option ~ /^(immediate|kill-on-bad-exit|no-kill)$/) return 1 # The rest is its value.
        if (!take(option, "")) return 0
    }
    return 1
}

function scheduling_options(line,    count, going) {
    count = split(line, words, /[ ]/) # An empty argument counts as a word.
    program = words[1]
    sub(/.*\//, "", program)
    if (program !~ /^(sbatch|srun|salloc)$/) return ""
    kept = program
    after_text = 0
    going = 1
    for (at = 2; going && at <= count; at++) {
        if (words[at] == ":") kept = kept " :"
        else if (words[at] ~ /^--./) going = take_long(substr(words[at], 3))
        else if (words[at] ~ /^-./) going = take_short(substr(words[at], 2))
        else break # This is the script or the command.
    }
    return kept (going || words[at - 1] ~ /^--wrap(=|$)/ ? "" : " ...") # The reader counts the lines that are cut.
}

NR == 1 { width = NF; has_submit_line = $NF == "SubmitLine" }

# A line without a mark is the rest of a submit line, and is dropped.
NF > 1 {
    while (NF < width && (getline rest) > 0) $0 = $0 " " rest
    if (NR > 1 && has_submit_line) $width = scheduling_options($width)
    for (i = 1; i <= width; i++) {
        cell = $i
        gsub(/[\t\r]/, " ", cell)
        printf "%s%s", cell, (i < width ? "\t" : "\n")
    }
}
AWK
)

printf 'Start=%s\nEnd=%s\nTimeZone=UTC\n' "$start" "$end" >period.txt
required nodes.txt scontrol --all show nodes
optional licences.txt scontrol -o show licenses
optional config.txt scontrol show config
optional partitions.txt scontrol --all show partition
optional associations.txt sacctmgr -P show assoc cluster="$cluster" \
    format="ID,ParentName,Account,User,Partition,Share,GrpJobs,GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpWall,MaxJobs,$(
        known_fields MaxJobsAccrue GrpJobsAccrue Priority
    )"
optional qos.txt sacctmgr -P show qos format="$(
    known_fields Name Priority GraceTime Preempt PreemptExemptTime PreemptMode Flags UsageThres UsageFactor \
        GrpTRES GrpTRESMins GrpTRESRunMins GrpJobs GrpSubmit GrpWall MaxTRES MaxTRESPerNode MaxTRESMins MaxWall \
        MaxTRESPU MaxJobsPU MaxSubmitPU MaxTRESPA MaxJobsPA MaxSubmitPA MinTRES \
        MaxTRESRunMinsPU MaxTRESRunMinsPA MaxJobsAccruePU MaxJobsAccruePA GrpJobsAccrue MinPrioThreshold LimitFactor
)"
optional reservations.txt sacctmgr -P show reservation cluster="$cluster" start="$start" end="$(date -d '1 year' +%F)" \
    format=ID,Name,TRES,Start,End,NodeNames,Flags
optional events.txt sacctmgr -P show event cluster="$cluster" start="$start" event=node \
    format=NodeName,Start,End,State
required jobs.txt list_jobs
