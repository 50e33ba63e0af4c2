#!/usr/bin/env bash
# Starts and stops Zabra for the scripts, units and playbooks that were written for ZooKeeper. They match its lines on
# standard output, so those are ZooKeeper's. All that Zabra has to add goes to standard error.
# shellcheck source-path=SCRIPTDIR source=zkEnv.sh
. "$(dirname "$(readlink -f "$0")")/zkEnv.sh"

# These count tenths of a second. A server takes at most 25 seconds to stop.
least_start_wait=10
most_start_wait=50
most_stop_wait=300

config=${2:-$ZOOCFG}
[[ $config == */* ]] || config=$ZOOCFGDIR/$config
read -r -d '' -a flags <<<"$ZABRA_SERVER_FLAGS"
[ -z "$ZOO_DATADIR_AUTOCREATE_DISABLE" ] || flags+=(-Dzookeeper.datadir.autocreate=false)
server=("$ZOOBINDIR/zabra" server "${flags[@]}" "$config")

# A standby or a trial runs beside ZooKeeper from the same zoo.cfg, and must leave that server's pid file and output alone.
suffix=
if [[ " ${flags[*]} " =~ " --"(standby|trial)" " ]]; then suffix=.standby; fi
out=$ZOO_LOG_DIR/zookeeper-$USER-server-$HOSTNAME$suffix.out

fail() {
  echo "$1"
  exit 1
}

# A pid file outlives a reboot, after which its number may be any program's.
is_server() {
  [[ $1 =~ ^[0-9]+$ ]] && grep -qaE 'cli/main\.js|bin/zabra|org\.apache\.zookeeper\.server\.' "/proc/$1/cmdline" 2>/dev/null
}

pid_in() {
  tr -d '[:space:]' 2>/dev/null <"$1"
}

# Sets `pid` to the Zabra that has locked dataDir, however it was started, or else to the server in the pid file.
locate() {
  { read -r data_dir && read -r data_log_dir && read -r holder; } < <("${zabra_helper[@]}" locate "$config")
  usual_pid_file=${ZOOPIDFILE:-$data_dir/zookeeper_server.pid}
  pid_file=$usual_pid_file$suffix
  for pid in "$holder" "$(pid_in "$pid_file")"; do
    if is_server "$pid"; then return; fi
  done
  pid=
}

check_before_start() {
  # A script that was not read to its end might have required a login.
  [ -z "$zabra_broken_script" ] || fail "FAILED TO START: $zabra_broken_script cannot be read to its end"
  [ -z "$JMXPORT" ] || echo "JMXPORT has no effect. Zabra's metrics are on its admin port, under /metrics." >&2
  [ -n "$ZOO_DATADIR_AUTOCREATE_DISABLE" ] || return 0
  locate
  local dir
  for dir in "$data_dir" "$data_log_dir"; do
    [ -d "$dir/zabra" ] || [ -d "$dir/version-2" ] || fail "ZooKeeper data directory is missing at $dir"
  done
}

start() {
  check_before_start
  locate
  printf 'Starting zookeeper ... '
  [ -z "$pid" ] || fail "already running as process $pid."
  if [ -z "$data_dir" ] || ! mkdir -p "$ZOO_LOG_DIR"; then fail "FAILED TO START"; fi
  # Finding this out later would leave a server that nobody knows of.
  if ! mkdir -p "$(dirname "$pid_file")" || ! : >"$pid_file"; then fail "FAILED TO WRITE PID"; fi
  # It is the only log, and may say why the server had to be started again.
  [ ! -f "$out" ] || mv -f "$out" "$out.1"
  nohup "${server[@]}" >>"$out" 2>&1 </dev/null &
  pid=$!
  printf %s "$pid" >"$pid_file"

  local waited
  for ((waited = 1; waited <= most_start_wait; waited++)); do
    sleep 0.1
    if ! kill -0 "$pid" 2>/dev/null; then
      rm -f "$pid_file"
      tail -n 5 "$out" >&2
      fail "FAILED TO START"
    fi
    if ((waited >= least_start_wait)) && grep -qE 'Serving as|Listening for|Standing by|On trial' "$out"; then break; fi
  done
  echo STARTED
}

stop() {
  locate
  printf 'Stopping zookeeper ... '
  if [ -z "$pid" ]; then
    [ -z "$holder" ] || fail "FAILED TO STOP: a server in another container, or of another user, runs on $data_dir"
    [ -f "$pid_file" ] || { echo "no zookeeper to stop (could not find file $pid_file)" && return; }
  else
    kill "$pid" || fail "FAILED TO STOP process $pid"
    local waited=0
    while is_server "$pid"; do
      ((waited++ < most_stop_wait)) || fail "FAILED TO STOP: process $pid is still running"
      sleep 0.1
    done
  fi
  local file
  for file in "$usual_pid_file" "$usual_pid_file.standby"; do
    is_server "$(pid_in "$file")" || rm -f "$file"
  done
  echo STOPPED
}

echo "Using config: $config" >&2
case $1 in
  start) start ;;
  stop) stop ;;
  restart) stop && start ;;
  start-foreground)
    check_before_start
    [ -n "$ZOO_NOEXEC" ] || exec "${server[@]}"
    "${server[@]}"
    ;;
  status) exec "${zabra_helper[@]}" status "$config" ;;
  version) exec "${zabra_helper[@]}" version ;;
  print-cmd)
    printf 'env SERVER_JVMFLAGS=%q JVMFLAGS=%q' "$SERVER_JVMFLAGS" "$JVMFLAGS"
    printf ' %q' "${server[@]}"
    printf ' > %q 2>&1 < /dev/null\n' "$out"
    ;;
  *) echo "Usage: $0 [--config <conf-dir>] {start|start-foreground|stop|version|restart|status|print-cmd}" >&2 ;;
esac
