#!/usr/bin/env bash
# Turns the ZOO_* variables of ZooKeeper's official image, or of Bitnami's, into zoo.cfg and myid, and becomes the server.
set -euo pipefail -o noglob

# With no command, with flags, or with the command of either image, it serves. Anything else is run as given.
case "${1:-} ${2:-}" in
  "zkServer.sh start-foreground") shift 2 ;;
  "/opt/bitnami/scripts/zookeeper/run.sh "* | "/run.sh "*) shift ;;
  " " | -*) ;;
  *) exec "$@" ;;
esac

conf_dir=${ZOO_CONF_DIR:-/conf}
data_dir=${ZOO_DATA_DIR:-/data}
log_dir=${ZOO_DATA_LOG_DIR:-/datalog}
config=$conf_dir/zoo.cfg
# It is the official image's user too, so its volumes fit.
user=1000
group=1000
id_variable=ZOO_MY_ID

setting() {
  [ -z "$2" ] || printf '%s=%s\n' "$1" "$2"
}

official_settings() {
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
}

# shellcheck source-path=SCRIPTDIR source=entrypoint-bitnami.sh
. "$(dirname "$0")/entrypoint-bitnami.sh"
image=${ZABRA_VARIABLES:-$(imitated_image)}
case $image in
  official) ;;
  bitnami) bitnami_folders ;;
  *) refuse "ZABRA_VARIABLES must be official or bitnami." ;;
esac
mkdir -p "$conf_dir" "$data_dir" "$log_dir"

if [ "$EUID" = 0 ]; then
  find "$data_dir" "$log_dir" ! -user "$user" -exec chown --no-dereference "$user:$group" {} +
  [ -e "$config" ] || chown "$user:$group" "$conf_dir"
  exec setpriv --reuid "$user" --regid "$group" --clear-groups bash "$0" "$@"
fi

[ "$image" = official ] || bitnami_read
if [ ! -e "$config" ]; then
  "${image}_settings" >"$config.new"
  mv "$config.new" "$config"
fi
if [ "$image" = bitnami ]; then
  bitnami_protect_root
  [ -z "$log_level" ] || set -- --log-level "$log_level" "$@"
fi

id=${!id_variable:-}
if [ ! -s "$data_dir/myid" ]; then
  printf '%s\n' "${id:-1}" >"$data_dir/myid"
elif [ -n "$id" ] && [ "$(tr -d '[:space:]' <"$data_dir/myid")" != "$id" ]; then
  echo "$id_variable is ignored, because $data_dir/myid holds another id. Is this the right volume?" >&2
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

read -r -d '' -a flags <<<"$ZABRA_SERVER_FLAGS"
exec zabra server "${flags[@]}" "$@"
