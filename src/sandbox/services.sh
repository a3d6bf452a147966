# shellcheck shell=sh disable=SC2154,SC2317
# Starts the services, runs the command that the arguments give, and stops the services again.
# `services.rs` puts the variables and the functions `start_all` and `stop_all` before this text.

folder=${0%/*}
is_interrupted=
trap 'is_interrupted=1' INT TERM

is_ready() {
    [ -n "$1" ] && "$shell" -c "$1" </dev/null >"$log.ready" 2>&1
}

# Reports that the service with the number $1 has failed, because of $2.
fail() {
    echo "$1" >"$folder/failed"
    echo "the service $(cat "$folder/service-$1.name") failed, as it $2: $(tail -n 1 "$folder/service-$1")" >&2
    tail -n 50 "$folder/service-$1" >&2
    return 1
}

# Starts one service and waits for it. The arguments are its number, name, `start` and `ready`.
start() {
    log=$folder/service-$1
    echo "$2" >"$log.name"
    echo "$1" >"$folder/failed"
    # If another program answers already, `start` gets time to find its port in use.
    earliest=0
    ! is_ready "$4" || earliest=$(($(date +%s) + 5))
    (
        "$shell" -c "$3"
        echo $? >"$log.code"
    ) </dev/null >"$log" 2>&1 &
    deadline=$(($(date +%s) + ready_seconds))
    while now=$(date +%s) && [ -z "$is_interrupted" ] && [ "$now" -lt "$deadline" ]; do
        code=$(cat "$log.code" 2>/dev/null)
        [ "${code:-0}" = 0 ] || fail "$1" "exited with code $code" || return
        if [ -n "$code" ] || [ "$now" -ge "$earliest" ]; then
            { [ -z "$4" ] && [ -n "$code" ]; } || is_ready "$4" && rm "$folder/failed" && return
        fi
        sleep 0.1
    done
    [ -z "$4" ] || tail -n 10 "$log.ready" >&2
    fail "$1" "was not ready after $ready_seconds seconds"
}

# Fails if a service has died or has found its port in use, since the command then ran without it.
check_all() {
    for name in "$folder"/service-*.name; do
        log=${name%.name} code=$(cat "${name%.name}.code" 2>/dev/null)
        ! grep -qiE 'address already in use|EADDRINUSE' "$log" || fail "${log##*-}" "found its port in use" || return
        # The tests may have stopped the service with a signal.
        case ${code:-0} in 0 | 130 | 137 | 143) ;; *) fail "${log##*-}" "exited with code $code" || return ;; esac
    done
}

# Lists the checksum, the size and the path of each file that the agent's commit would change.
changes() {
    [ -z "$is_committed" ] || git ls-files -z --modified --others --exclude-standard | xargs -0 cksum 2>/dev/null
}

# Lists the current changes to the files that the file `before` does not have.
new_changes() {
    [ -z "$is_committed" ] || changes | awk '
        { path = $0; sub(/^[0-9]+ [0-9]+ ?/, "", path) }
        FILENAME != "-" { known[path]; next }
        !(path in known)' "$folder/before" -
}

# Undoes each change in the list on standard input. A database's folder is removed as a whole.
undo() {
    while read -r _ _ path; do
        case $path in
        '') ;;
        */PG_VERSION | */ibdata1 | */WiredTiger) rm -rf -- "${path%/*}" ;;
        *) git --literal-pathspecs checkout --quiet "$head" -- "$path" 2>/dev/null || rm -f -- "$path" ;;
        esac
    done
}

[ -z "$is_committed" ] || head=$(git rev-parse HEAD)
changes >"$folder/before"
start_all
status=$?
new_changes >"$folder/made"
if [ "$status" = 0 ] || [ -n "$is_optional" ]; then
    "$@"
    status=$?
    [ -n "$is_optional$is_interrupted" ] || check_all || status=1
fi

# What the services made is theirs only if the agent has left it as it was, committed or not.
changes >"$folder/before"
cut -d ' ' -f 3- "$folder/made" | tr '\n' '\0' | xargs -0 cksum 2>/dev/null | grep -xF -f "$folder/made" >"$folder/untouched"
# A file that a service made and still has open for writing, such as its log, is the service's too.
[ -z "$is_committed" ] || find /proc/[0-9]*/fd -lname "$PWD/*" -perm -u+w -printf '%l\n' 2>/dev/null | while read -r file; do
    cut -d ' ' -f 3- "$folder/made" | grep -xF -- "${file#"$PWD"/}" | sed 's/^/0 0 /'
done >>"$folder/untouched"
stop_all </dev/null >/dev/null 2>&1
[ -n "$is_interrupted" ] || : >"$folder/stopped"
# A background job ignores the interrupt that the supervisor sends first.
[ -z "$is_on_host" ] || kill -s TERM 0
if [ -n "$is_committed" ]; then
    # A server may save its data as it ends.
    sleep 0.3
    new_changes | cat - "$folder/untouched" | undo
fi
exit "$status"
