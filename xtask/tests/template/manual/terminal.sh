# shellcheck shell=bash
# Runs each line of its input as a command, and then prints the exit status and the current folder.
#
# A function with the name of a program takes that program's place in a page's commands. The
# functions keep their files in $state.

set -o pipefail
exec 2>&1
state=$TMPDIR

refuse() {
  echo "$*"
  return 1
}

# An HTTP error fails the command, unless the command is there to show the status.
curl() {
  [[ $* == *http_code* ]] || set -- --fail-with-body "$@"
  command curl --no-progress-meter "$@"
}

# Leaves out `--release` and shortens `tune`, which would take minutes. `cargo run` with no arguments
# starts a service.
cargo() {
  local word command=(cargo)
  for word; do
    [[ $word == --release ]] || command+=("$word")
  done
  if [[ $* =~ ^run.*\ (--bin|--package|-p)\ ([^ ]+) && -x $state/built-${BASH_REMATCH[2]} ]]; then
    command=("$(readlink "$state/built-${BASH_REMATCH[2]}")")
    if [[ $* =~ \ --\ (.*) ]]; then
      read -ra word <<<"${BASH_REMATCH[1]}"
      command+=("${word[@]}")
    fi
  fi
  if [[ $1 == tune ]]; then
    command=(CARGO_PROFILE_RELEASE_OPT_LEVEL=0 "${command[@]}" --profile dev --rounds 2 --duration 100ms --connections 4)
  fi
  if [[ $1 == run && $* != *' -- '* && $* != *--example* ]]; then
    serve "${command[@]}"
  else
    env "${command[@]}"
  fi
}

# Starts a service, and returns once it is ready, as a reader would go on in another terminal.
# A service on the default ports takes the place of the last one there.
serve() {
  local ports=${BOSUN_LISTEN:-}${BOSUN_ADMIN_LISTEN:-} pipe log line
  if [[ -z $ports && -n ${on_default_ports:-} ]]; then
    kill -KILL "$on_default_ports"
    wait "$on_default_ports" 2>/dev/null
  fi
  pipe=$(mktemp -u) && mkfifo "$pipe" || return
  env "$@" >"$pipe" 2>&1 &
  [[ -n $ports ]] || on_default_ports=$!
  exec {log}<"$pipe"
  while IFS= read -r -u "$log" line; do
    echo "$line"
    if [[ $line == *'"message":"ready"'* ]]; then
      cat <&"$log" >/dev/null &
      return
    fi
  done
  refuse "the service ended before it was ready"
}

# There is no Docker and no cluster here; `cargo xtask e2e` has a cluster. The next four functions
# check that the files, options, images and objects that a command names exist and fit together.

docker() {
  local dockerfile=${*: -1}/Dockerfile
  case $1 in
    build)
      [[ -f $dockerfile ]] || refuse "there is no $dockerfile" || return
      shift
      while [[ $# -gt 1 ]]; do
        case $1 in
          --tag) echo "$2" >>"$state/images" ;;
          --build-arg) grep -qE "^ARG ${2%%=*}(=|$)" "$dockerfile" || refuse "$dockerfile does not take $2" ;;
          *) refuse "terminal.sh does not know the option $1 of docker build" ;;
        esac || return
        shift 2
      done
      ;;
    push) was_built "$2" ;;
    *) refuse "terminal.sh does not know docker $1" ;;
  esac
}

kind() {
  [[ "$1 $2" == 'load docker-image' ]] || refuse "terminal.sh does not know kind $1" || return
  was_built "$3"
}

helm() {
  case "$1 $2" in
    'upgrade --install')
      command helm template "${@:3}" >"$state/release-$3" || return
      was_built "$(awk '$1 == "image:" { gsub(/"/, ""); print $2; exit }' "$state/release-$3")"
      ;;
    test\ *) grep -qE 'helm.sh/hook"?: "?test' "$state/release-$2" || refuse "$2 has no test" ;;
    *) command helm "$@" ;;
  esac
}

kubectl() {
  if [[ "$1 $2" == 'create secret' ]]; then
    command kubectl "$@" --dry-run=client
    return
  fi
  command kubectl "$@" --help >/dev/null || return # fails on an unknown command or option
  local word objects
  objects=$(objects_of_the_chart) || return
  for word; do
    [[ $word != */* ]] || grep -qxF "${word/#deploy\//deployment/}" <<<"$objects" ||
      refuse "the chart makes no $word" || return
  done
  # The reader goes on to call the Service, so the same program answers here.
  if [[ "$1 $2" == 'port-forward service/'* ]]; then
    grep -qE "\bport: ${3#*:}\b" "$state/release-${2#*/}" || refuse "$2 has no port ${3#*:}" || return
    [[ ${3%:*} == 8080 ]] || local -x BOSUN_LISTEN=${3%:*} BOSUN_ADMIN_LISTEN=0
    cargo run
  fi
}

was_built() {
  grep -qsxF "$1" "$state/images" || refuse "no command has built the image $1"
}

# Prints KIND/NAME for each object of a release called orders, with all of the chart's parts on.
objects_of_the_chart() {
  command helm template orders "$MANUAL_CHECKOUT/charts/service" \
    --values "$MANUAL_CHECKOUT/xtask/tests/chart/everything.yaml" |
    awk '/^kind:/ { kind = tolower($2) } kind && /^  name:/ { gsub(/"/, ""); print kind "/" $2; kind = "" }'
}

# Starts PostgreSQL on its default port, with these databases and the user USER.
start_postgres() {
  local data=$state/postgres owner=() database
  mkdir "$data"
  if [[ $EUID == 0 ]]; then # PostgreSQL refuses to run as root.
    chmod a+x "$state"
    chown 65534 "$data"
    owner=(setpriv --reuid=65534 --regid=65534 --clear-groups env --chdir "$data")
  fi
  "${owner[@]}" initdb --pgdata "$data" --username=USER --auth=trust --no-sync --no-locale --encoding=UTF8 &&
    "${owner[@]}" pg_ctl start --pgdata "$data" --log "$data/log" --wait \
      --options "-k '$data' --fsync=off --dynamic-shared-memory-type=mmap" || return
  for database; do
    createdb --host localhost --username USER "$database" || return
  done
}

# Serves the keys of https://login.example on loopback, with the Python in $1, and makes a token.
start_issuer() {
  "$1" "$MANUAL_CHECKOUT/tests/python/tokens.py" https://login.example >"$state/keys.json" || return
  "$1" -m http.server --bind 127.0.0.1 --directory "$state" 8999 &>/dev/null &
  export BOSUN_AUTH_JWKS_URL=http://127.0.0.1:8999/keys.json MANUAL_TOKEN
  MANUAL_TOKEN=$(curl --retry 8 --retry-connrefused "$BOSUN_AUTH_JWKS_URL" | jq -r .valid.RS256)
}

while IFS= read -r typed; do
  eval "$typed" </dev/null
  printf '\n@@ended %s %s\n' "$?" "$PWD"
done
