# shellcheck shell=bash disable=SC2034
# Sourced by zkServer.sh and zkCli.sh. It takes a leading `--config <folder>` off their arguments, and reads the
# operator's scripts. Those count on a plain shell, in which an unset variable or a failed command is no error.

ZOOBINDIR=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
ZOOKEEPER_PREFIX=$(dirname "$ZOOBINDIR")

if [ "$1" = --config ] && [ $# -gt 1 ]; then
  ZOOCFGDIR=$2
  shift 2
fi
if [ -z "$ZOOCFGDIR" ]; then
  ZOOCFGDIR=$ZOOKEEPER_PREFIX/conf
  [ -e "$ZOOCFGDIR" ] || ZOOCFGDIR=$ZOOKEEPER_PREFIX/etc/zookeeper
fi

zabra_broken_script=
for zabra_script in zookeeper-env.sh java.env; do
  if [ ! -f "$ZOOCFGDIR/$zabra_script" ] || [ "$ZABRA_SOURCE_SCRIPTS" = false ]; then continue; fi
  "$BASH" -n "$ZOOCFGDIR/$zabra_script" 2>/dev/null || zabra_broken_script=$ZOOCFGDIR/$zabra_script
  # shellcheck disable=SC1090
  . "$ZOOCFGDIR/$zabra_script"
done

: "${ZOOCFG:=zoo.cfg}" "${ZOO_LOG_DIR:=$ZOOKEEPER_PREFIX/logs}"
export JVMFLAGS SERVER_JVMFLAGS CLIENT_JVMFLAGS

zabra_helper=("$ZOOKEEPER_PREFIX/lib/node" "$ZOOKEEPER_PREFIX/lib/zabra/dist/cli/zk-scripts/main.js")
