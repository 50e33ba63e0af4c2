# shellcheck shell=bash disable=SC2034,SC2154
# The part of entrypoint.sh that understands the variables and the volume of Bitnami's ZooKeeper image.

# A variable, the setting that it gives, and its default if that is not Zabra's own.
plain_variables=(
  "ZOO_PORT_NUMBER clientPort 2181"
  "ZOO_TICK_TIME tickTime 2000"
  "ZOO_INIT_LIMIT initLimit 10"
  "ZOO_SYNC_LIMIT syncLimit 5"
  "ZOO_MAX_SESSION_TIMEOUT maxSessionTimeout 40000"
  "ZOO_4LW_COMMANDS_WHITELIST 4lw.commands.whitelist srvr,mntr"
  "ZOO_MAX_CLIENT_CNXNS maxClientCnxns"
  "ZOO_MAX_CNXNS maxCnxns"
  "ZOO_PRE_ALLOC_SIZE preAllocSize"
  "ZOO_SNAPCOUNT snapCount"
  "ZOO_AUTOPURGE_INTERVAL autopurge.purgeInterval"
  "ZOO_AUTOPURGE_RETAIN_COUNT autopurge.snapRetainCount"
  "ZOO_ADMIN_SERVER_PORT_NUMBER admin.serverPort"
  "ZOO_PEER_TYPE peerType"
)
switch_variables=(
  ALLOW_ANONYMOUS_LOGIN ZOO_ENABLE_{ADMIN_SERVER,AUTH,QUORUM_AUTH,PROMETHEUS_METRICS} ZOO_{RECONFIG,LISTEN_ALLIPS}_ENABLED
  ZOO_TLS_{CLIENT,QUORUM}_ENABLE ZOO_FIPS_MODE
)
bitnami_variables=(
  "${plain_variables[@]%% *}" "${switch_variables[@]}" JVMFLAGS ZOO_SERVER_ID ZOO_SERVERS ZOO_DATA_LOG_DIR ZOO_LOG_LEVEL
  ZOO_HEAP_SIZE ZOO_HC_TIMEOUT ZOO_{PROMETHEUS_METRICS,TLS}_PORT_NUMBER ZOO_TLS_{,QUORUM_}CLIENT_AUTH
  ZOO_TLS_{CLIENT,QUORUM}_{KEY,TRUST}STORE_{FILE,PASSWORD,TYPE} ZOO_{CLIENT,QUORUM_LEARNER}_{USER,PASSWORD}
  ZOO_{,QUORUM_}SERVER_{USERS,PASSWORDS}
)
common_variables=(
  JVMFLAGS ZOO_{SERVERS,TICK_TIME,INIT_LIMIT,SYNC_LIMIT,MAX_CLIENT_CNXNS,4LW_COMMANDS_WHITELIST}
  ZOO_{CONF,DATA,DATA_LOG,LOG}_DIR
)
official_variables=(ZOO_{MY_ID,CFG_EXTRA,STANDALONE_ENABLED,ADMINSERVER_ENABLED,AUTOPURGE_{PURGEINTERVAL,SNAPRETAINCOUNT}})
volume=${BITNAMI_VOLUME_DIR:-/bitnami}/zookeeper
login_module="org.apache.zookeeper.server.auth.DigestLoginModule required"

refuse() {
  echo "$1" >&2
  exit 1
}

is_among() {
  [[ " ${*:2} " == *" $1 "* ]]
}

is_bitnamis() {
  is_among "$1" "${bitnami_variables[@]}" "${bitnami_variables[@]/%/_FILE}" || [[ $1 == ZOO_CFG_* ]]
}

is_on() {
  local value=${!1:-${2:-no}}
  [[ ${value,,} =~ ^(yes|true|1)$ ]]
}

# Prints which image the container was set up for.
imitated_image() {
  local name official='' bitnami=''
  for name in "${!ZOO_@}"; do
    if [ -z "${!name}" ] || is_among "$name" "${common_variables[@]}"; then continue; fi
    if is_among "$name" "${official_variables[@]}"; then official=$name; elif is_bitnamis "$name"; then bitnami=$name; fi
  done
  case ${ZOO_SERVERS:-} in
    *=*) official=ZOO_SERVERS ;;
    *:*) bitnami=ZOO_SERVERS ;;
  esac
  [ ! -d "$volume" ] || bitnami=$volume
  if [ -n "$official" ] && [ -n "$bitnami" ]; then
    refuse "$official is meant for the official image, and $bitnami for Bitnami's. Set ZABRA_VARIABLES to official or bitnami."
  fi
  # People copy ALLOW_ANONYMOUS_LOGIN into set-ups for either image.
  if [ -z "$official" ] && [ -n "$bitnami${ALLOW_ANONYMOUS_LOGIN:-}" ]; then echo bitnami; else echo official; fi
}

read_from_file() {
  local file_variable=$1_FILE
  local file=${!file_variable:-}
  [ -n "$file" ] || return 0
  [ -r "$file" ] || refuse "$file_variable names $file, which cannot be read."
  export "$1=$(tr -d '\r' <"$file")"
}

bitnami_folders() {
  user=1001 group=0 id_variable=ZOO_SERVER_ID
  if [ -d "$volume" ] && [ -z "${ZOO_DATA_DIR:-}" ]; then
    [ ! -d "$data_dir/zabra" ] || refuse "$volume is mounted, but $data_dir holds Zabra's data. Choose with ZOO_DATA_DIR."
    data_dir=$volume/data
  fi
  read_from_file ZOO_DATA_LOG_DIR
  # Bitnami keeps the log beside the snapshots, but a log that is elsewhere already must not be left behind.
  if [ -n "${ZOO_DATA_LOG_DIR:-}" ]; then log_dir=$ZOO_DATA_LOG_DIR; elif [ ! -d "$log_dir/zabra" ]; then log_dir=$data_dir; fi
}

# Takes in the *_FILE variables, and stops at whatever would be passed over in silence.
bitnami_read() {
  local name
  for name in "${bitnami_variables[@]}"; do read_from_file "$name"; done
  for name in "${!ZOO_@}"; do
    # Kubernetes makes these for a service that is called zoo.
    if [[ $name =~ _SERVICE_(HOST|PORT)|_PORT(_[0-9]+_.*)?$ && $name != ZOO_CFG_* ]]; then continue; fi
    is_bitnamis "$name" || is_among "$name" "${common_variables[@]}" "${official_variables[@]}" ZOO_LOG4J_PROP ||
      refuse "Zabra cannot honour $name. Remove it, or correct its name."
    [[ $name == ZOO_SERVERS || ${!name} != *$'\n'?* ]] || refuse "$name has more than one line."
  done
  for name in "${switch_variables[@]}"; do
    local value=${!name:-no}
    [[ ${value,,} =~ ^(yes|true|1|no|false|0)$ ]] || refuse "$name must be yes or no."
  done
  [ -z "${JMXPORT:-}" ] || refuse "Zabra cannot honour JMXPORT. For metrics, set ZOO_ENABLE_PROMETHEUS_METRICS=yes."
  is_on ALLOW_ANONYMOUS_LOGIN yes || is_on ZOO_ENABLE_AUTH || refuse "ALLOW_ANONYMOUS_LOGIN=no needs ZOO_ENABLE_AUTH=yes."
  [ -z "${ZOO_HEAP_SIZE:-}" ] || echo "ZOO_HEAP_SIZE has no effect. The container's memory limit is Zabra's budget." >&2
  [ -z "${ZOO_LOG4J_PROP:-}" ] || echo "ZOO_LOG4J_PROP has no effect. The log goes to standard output." >&2
  log_level=${ZOO_LOG_LEVEL:-}
  case ${log_level,,} in
    all | trace) log_level=debug ;;
    fatal | off) log_level=error ;;
    "" | debug | info | warn | error) log_level=${log_level,,} ;;
    *) refuse "ZOO_LOG_LEVEL must be DEBUG, INFO, WARN or ERROR." ;;
  esac
}

# Fills the array $1 with the items of the variable $2.
split_list() {
  local text=${!2:-}
  read -r -d '' -a "$1" <<<"${text//[,;]/ }" || true
}

bitnami_settings() {
  local -A settings=([dataDir]=$data_dir [dataLogDir]=$log_dir)
  local row name key default
  for row in "${plain_variables[@]}"; do
    read -r name key default <<<"$row"
    settings[$key]=${!name:-$default}
  done
  is_on ZOO_ENABLE_ADMIN_SERVER yes || settings[admin.enableServer]=false
  ! is_on ZOO_RECONFIG_ENABLED || settings[reconfigEnabled]=true
  ! is_on ZOO_LISTEN_ALLIPS_ENABLED || settings[quorumListenOnAllIPs]=true
  ! is_on ZOO_ENABLE_PROMETHEUS_METRICS || settings[metricsProvider.httpPort]=${ZOO_PROMETHEUS_METRICS_PORT_NUMBER:-7000}
  if is_on ZOO_TLS_CLIENT_ENABLE; then
    settings[secureClientPort]=${ZOO_TLS_PORT_NUMBER:-3181}
    add_stores CLIENT ssl "${ZOO_TLS_CLIENT_AUTH:-}"
  fi
  if is_on ZOO_TLS_QUORUM_ENABLE; then
    settings[sslQuorum]=true
    add_stores QUORUM ssl.quorum "${ZOO_TLS_QUORUM_CLIENT_AUTH:-}"
  fi
  add_servers
  add_logins
  for name in "${!ZOO_CFG_@}"; do
    key=${name#ZOO_CFG_}
    [ "$key" = EXTRA ] || settings[${key//_/.}]=${!name}
  done
  for key in "${!settings[@]}"; do setting "$key" "${settings[$key]}"; done | sort
}

add_stores() {
  local store part name
  settings[$2.clientAuth]=$3
  for store in key trust; do
    for part in FILE:location PASSWORD:password TYPE:type; do
      name=ZOO_TLS_$1_${store^^}STORE_${part%:*}
      settings[$2.${store}Store.${part#*:}]=${!name:-}
    done
  done
}

# Servers are numbered in their order, unless each ends in ::id. A list of one is a standalone server.
add_servers() {
  local servers server id place=0 numbered=0
  split_list servers ZOO_SERVERS
  for server in "${servers[@]}"; do
    [[ $server =~ ^([^=]+:[0-9]+:[0-9]+(:observer|:participant)?)(::([0-9]+))?$ ]] ||
      refuse "ZOO_SERVERS has $server, where it needs host:port:port[:observer][::id]."
    place=$((place + 1))
    id=${BASH_REMATCH[4]:-$place}
    [ -z "${BASH_REMATCH[4]}" ] || numbered=$((numbered + 1))
    [ -z "${settings[server.$id]:-}" ] || refuse "ZOO_SERVERS has two servers with the id $id."
    ((${#servers[@]} == 1)) || settings[server.$id]="${BASH_REMATCH[1]};${settings[clientPort]}"
  done
  ((numbered == 0 || numbered == place)) || refuse "ZOO_SERVERS must give an id to every server, or to none."
}

add_logins() {
  is_on ZOO_ENABLE_AUTH || is_on ZOO_ENABLE_QUORUM_AUTH || return 0
  local jaas=$conf_dir/zoo_jaas.conf key
  settings[java.security.auth.login.config]=$jaas
  install -m 600 /dev/null "$jaas"
  if is_on ZOO_ENABLE_AUTH; then
    settings[authProvider.1]=org.apache.zookeeper.server.auth.SASLAuthenticationProvider
    accepting_section Server ZOO_SERVER >>"$jaas"
    [ -z "${ZOO_CLIENT_USER:-}" ] || dialling_section Client ZOO_CLIENT >>"$jaas"
    # This is how zkCli.sh in the container logs in.
    [ -e "$conf_dir/java.env" ] ||
      echo "CLIENT_JVMFLAGS=\"-Djava.security.auth.login.config=$jaas \$CLIENT_JVMFLAGS\"" >"$conf_dir/java.env"
  fi
  if is_on ZOO_ENABLE_QUORUM_AUTH; then
    for key in enableSasl learnerRequireSasl serverRequireSasl; do settings[quorum.auth.$key]=true; done
    accepting_section QuorumServer ZOO_QUORUM_SERVER >>"$jaas"
    dialling_section QuorumLearner ZOO_QUORUM_LEARNER >>"$jaas"
  fi
}

accepting_section() {
  local users passwords index
  split_list users "$2_USERS"
  split_list passwords "$2_PASSWORDS"
  ((${#users[@]} > 0 && ${#users[@]} == ${#passwords[@]})) || refuse "$2_USERS and $2_PASSWORDS must be lists of one length."
  echo "$1 { $login_module"
  for index in "${!users[@]}"; do printf '  user_%s="%s"\n' "${users[index]}" "${passwords[index]}"; done
  echo "; };"
}

dialling_section() {
  local name=$2_USER password=$2_PASSWORD
  if [ -z "${!name:-}" ] || [ -z "${!password:-}" ]; then refuse "$name and $password must both be set."; fi
  printf '%s { %s username="%s" password="%s"; };\n' "$1" "$login_module" "${!name}" "${!password}"
}

# On its first start, Bitnami's server 1 gives the top of the tree to ZOO_SERVER_USERS. That needs a quorum, so it is done
# beside the server. A file remembers it over restarts, and an ACL that anybody has set is left alone.
bitnami_protect_root() {
  local pending=$data_dir/zabra.acl-pending users
  split_list users ZOO_SERVER_USERS
  is_on ZOO_ENABLE_AUTH && [ "${ZOO_SERVER_ID:-1}" = 1 ] && ((${#users[@]} > 0)) || return 0
  [ -e "$data_dir/myid" ] || [ -e "$data_dir/version-2" ] || [ -e "$data_dir/zabra" ] || touch "$pending"
  [ -e "$pending" ] || return 0
  local acl path status login=()
  acl=$(printf 'sasl:%s:cdrwa,' "${users[@]}")
  [ -z "${ZOO_CLIENT_USER:-}" ] || login=(--sasl-user "$ZOO_CLIENT_USER")
  (
    for path in / /zookeeper /zookeeper/quota; do
      while kill -0 $$ 2>/dev/null || exit; do
        status=0
        said=$(ZABRA_SASL_PASSWORD=${ZOO_CLIENT_PASSWORD:-} zabra acl -v 0 "$path" "${acl%,}" "${login[@]}" \
          --server "127.0.0.1:${ZOO_PORT_NUMBER:-2181}" 2>&1) || status=$?
        case $status in
          0 | 7) break ;;
          3 | 9) sleep 1 ;;
          *) refuse "The ACL of $path was not set, and the next start tries again. $said" ;;
        esac
      done
    done
    rm "$pending"
    echo "The ACLs of /, /zookeeper and /zookeeper/quota are set." >&2
  ) &
}
