# shellcheck shell=sh disable=SC2154,SC2317
# Starts the services, runs the command that the arguments give, and stops the services again.
# `services.rs` puts the variables and the functions `start_all` and `stop_all` before this text.

folder=${0%/*}
is_interrupted=
trap 'is_interrupted=1' INT TERM

# Starts one service and waits for it. The arguments are its number, name, `start` and `ready`.
start() {
    echo "$1" >"$folder/starting"
    log=$folder/service-$1
    (
        "$shell" -c "$3"
        echo $? >"$log.code"
    ) </dev/null >"$log" 2>&1 &
    deadline=$(($(date +%s) + ready_seconds))
    cause="was not ready after $ready_seconds seconds"
    while [ -z "$is_interrupted" ] && [ "$(date +%s)" -lt "$deadline" ]; do
        code=$(cat "$log.code" 2>/dev/null)
        if [ "${code:-0}" != 0 ]; then
            cause="exited with code $code"
            break
        elif [ -z "$4" ]; then
            [ -z "$code" ] || return 0
        elif "$shell" -c "$4" </dev/null >"$log.ready" 2>&1; then
            return 0
        fi
        sleep 0.1
    done
    echo "the service $2 failed, as it $cause: $(tail -n 1 "$log")" >&2
    tail -n 50 "$log" >&2
    [ -z "$4" ] || tail -n 10 "$log.ready" >&2
    return 1
}

if start_all || [ -n "$is_optional" ]; then
    rm -f "$folder/starting"
    "$@"
    status=$?
    # A service that has died explains why the command failed.
    for ended in "$folder"/service-*.code; do
        [ "$status" = 0 ] || [ ! -s "$ended" ] || [ "$(cat "$ended")" = 0 ] || tail -n 50 "${ended%.code}" >&2
    done
else
    status=1
fi
stop_all </dev/null >/dev/null 2>&1
[ -n "$is_interrupted" ] || : >"$folder/stopped"
# A background job ignores the interrupt that the supervisor sends first.
[ -z "$is_on_host" ] || kill -s TERM 0
exit "$status"
