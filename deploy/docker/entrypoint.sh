#!/usr/bin/env bash
# Turns the ZOO_* variables of ZooKeeper's official image into zoo.cfg and myid, and becomes the server.
set -euo pipefail -o noglob

# With no command, with flags, or with the official image's command, it serves. Anything else is run as given.
case "${1:-} ${2:-}" in
  "zkServer.sh start-foreground") shift 2 ;;
  " " | -*) ;;
  *) exec "$@" ;;
esac

conf_dir=${ZOO_CONF_DIR:-/conf}
data_dir=${ZOO_DATA_DIR:-/data}
log_dir=${ZOO_DATA_LOG_DIR:-/datalog}
config=$conf_dir/zoo.cfg
mkdir -p "$conf_dir" "$data_dir" "$log_dir"

# 1000 is the official image's user too, so its volumes fit.
if [ "$EUID" = 0 ]; then
  find "$data_dir" "$log_dir" ! -user 1000 -exec chown --no-dereference 1000:1000 {} +
  [ -e "$config" ] || chown 1000:1000 "$conf_dir"
  exec setpriv --reuid 1000 --regid 1000 --clear-groups bash "$0" "$@"
fi

setting() {
  [ -z "$2" ] || printf '%s=%s\n' "$1" "$2"
}

if [ ! -e "$config" ]; then
  {
    setting dataDir "$data_dir"
    setting dataLogDir "$log_dir"
    setting tickTime "${ZOO_TICK_TIME:-2000}"
    setting initLimit "${ZOO_INIT_LIMIT:-5}"
    setting syncLimit "${ZOO_SYNC_LIMIT:-2}"
    setting maxClientCnxns "${ZOO_MAX_CLIENT_CNXNS:-60}"
    setting standaloneEnabled "${ZOO_STANDALONE_ENABLED:-}"
    setting admin.enableServer "${ZOO_ADMINSERVER_ENABLED:-}"
    setting autopurge.purgeInterval "${ZOO_AUTOPURGE_PURGEINTERVAL:-}"
    setting autopurge.snapRetainCount "${ZOO_AUTOPURGE_SNAPRETAINCOUNT:-}"
    setting 4lw.commands.whitelist "${ZOO_4LW_COMMANDS_WHITELIST:-}"
    # shellcheck disable=SC2086 # Each word is a line.
    printf '%s\n' ${ZOO_SERVERS:-"server.1=localhost:2888:3888;2181"} ${ZOO_CFG_EXTRA:-}
  } >"$config.new"
  mv "$config.new" "$config"
fi

if [ ! -s "$data_dir/myid" ]; then
  printf '%s\n' "${ZOO_MY_ID:-1}" >"$data_dir/myid"
elif [ -n "${ZOO_MY_ID:-}" ] && [ "$(tr -d '[:space:]' <"$data_dir/myid")" != "$ZOO_MY_ID" ]; then
  echo "ZOO_MY_ID is ignored, because $data_dir/myid holds another id. Is this the right volume?" >&2
fi

# As zkEnv.sh does. Such scripts count on a plain shell, in which an unset variable or a failed command is no error.
source_scripts() {
  local script ZOOCFGDIR=$conf_dir
  for script in "$ZOOCFGDIR/zookeeper-env.sh" "$ZOOCFGDIR/java.env"; do
    [ -e "$script" ] || continue
    # A script that cannot be read to its end might have required a login.
    bash -n "$script" || exit 1
    # shellcheck disable=SC1090
    . "$script"
  done
}
set -- "$@" "$config"
set +eu +o pipefail +o noglob
[ "${ZABRA_SOURCE_SCRIPTS:-true}" = false ] || source_scripts
export JVMFLAGS SERVER_JVMFLAGS

exec zabra server "$@"
