#!/bin/sh
# An operator's script for ZooKeeper, which knows nothing of Zabra. It says what it sees at each step.
# Arguments: the folder that the release was unpacked to, the client port, and the folder for the data.
cd "$1" || exit 1
port=$2
pid_file=$3/zookeeper_server.pid

step() {
  echo "\$ $*"
  "$@" 2>/dev/null
  echo "exit $?"
}

await_mode() {
  for _ in $(seq 100); do
    bin/zkServer.sh status 2>/dev/null | grep '^Mode: ' && return
    sleep 0.2
  done
}

is_running() {
  grep -q . "/proc/$1/cmdline" || return 1
}

sed -e "s|^dataDir=.*|dataDir=$3|" -e "s|^clientPort=.*|clientPort=$port|" conf/zoo_sample.cfg >conf/zoo.cfg
printf 'clientPortAddress=127.0.0.1\nadmin.enableServer=false\n' >>conf/zoo.cfg
echo 'SERVER_JVMFLAGS="-Dzookeeper.extendedTypesEnabled=true"' >conf/java.env

step bin/zkServer.sh status
step bin/zkServer.sh stop
step env ZOO_DATADIR_AUTOCREATE_DISABLE=1 bin/zkServer.sh start | cut -c 1-38
step bin/zkServer.sh start
await_mode
first=$(cat "$pid_file")
step is_running "$first"
step bin/zkServer.sh start | sed "s/$first/PID/"
bin/zkCli.sh -server "127.0.0.1:$port" create -t 600000 /lease kept 2>&1 | tail -n 1
step bin/zkServer.sh restart zoo.cfg
await_mode
step is_running "$first"
second=$(cat "$pid_file")
step bin/zkServer.sh status ./conf/zoo.cfg
bin/zkCli.sh -server "127.0.0.1:$port" get /lease 2>/dev/null | tail -n 1
for command in "get /missing" frobnicate; do
  # shellcheck disable=SC2086
  step bin/zkCli.sh -server "127.0.0.1:$port" $command | tail -n 1
done
step bin/zkServer.sh stop
step is_running "$second"
step test -e "$pid_file"
step test -s "logs/zookeeper-$USER-server-$(uname -n).out"
step bin/zkServer.sh frobnicate
bin/zkServer.sh version 2>/dev/null | grep -o 'version 3\.9\.'
