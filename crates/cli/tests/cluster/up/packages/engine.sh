#!/bin/sh
# Stands in for Docker. It records its calls, and its "containers" are the relay beside it, outside its process group.
here=$(dirname "$0")
echo "$*" >>"$here/calls"
case $1 in
info) test -e "$here/engine-is-up" ;;
image) test -e "$here/pulled" ;;
pull) test -n "$DOCKER_CONFIG" && cp "$DOCKER_CONFIG/config.json" "$here/pulled" ;;
rm) kill "$(cat "$here/container")" ;;
run)
    for word; do
        case $word in
        --publish=*) address=${word#--publish=} ;;
        --mount=*dst=/tls/server*) certificates=${word#*src=} ;;
        esac
    done
    SERVER_FILE="$here/function-server" TLS_SERVER_CERTS_DIR="${certificates%%\"*}" \
        setsid "$here/relay" "--address=${address%:*}" &
    echo $! >"$here/container"
    wait
    ;;
esac
