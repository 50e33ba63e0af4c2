#!/usr/bin/env bash
# A client with the arguments and the output of ZooKeeper's script of this name.
# shellcheck source-path=SCRIPTDIR source=zkEnv.sh
. "$(dirname "$(readlink -f "$0")")/zkEnv.sh"
exec "${zabra_helper[@]}" cli "$@"
