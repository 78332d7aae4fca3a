# shellcheck shell=sh
# What Bosun's scripts share. They run in the project's root, and change nothing there until Bosun
# has been fetched and generated into $scratch.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
: >"$scratch/values"

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# A value from a project's .bosun.toml.
recorded() {
  tr -d '\r"' <"${2:-.}/.bosun.toml" | sed -n "s/^$1 *= *//p"
}

# Reads the options that say where Bosun is, and puts it in $bosun. $history is its git repository.
# shellcheck disable=SC2034 # The scripts read these variables.
fetch() {
  url='' path='' ref=''
  while [ $# -gt 0 ]; do
    case $1 in
      --*=*) option=${1%%=*} value=${1#*=} && shift ;;
      --git | --path | --tag | --branch | --revision | --define | -d)
        [ $# -ge 2 ] || fail "$1 needs a value"
        option=$1 value=$2 && shift 2
        ;;
      *) option=$1 && shift ;;
    esac
    case $option in
      --git) url=$value ;;
      --path) path=$value ;;
      --tag | --revision) ref=$value ;;
      --branch) ref=origin/$value ;;
      --define | -d)
        # cargo-generate would ignore a misspelt one.
        case ${value%%=*} in
          protocols | postgres | auth | runtime_git | runtime_registry) printf '%s\n' "$value" >>"$scratch/values" ;;
          *) fail "there is no option '${value%%=*}', only protocols, postgres, auth, runtime_git and runtime_registry" ;;
        esac
        ;;
      --force) force=true ;;
      *) fail "unexpected argument '$option'; see --help" ;;
    esac
  done

  if [ -n "$path" ]; then
    history=$(cd "$path" && pwd) || fail "--path takes a checkout of Bosun"
  else
    [ -n "$url" ] || [ ! -f "${project:?}/.bosun.toml" ] || url=$(recorded runtime_git "$project")
    [ -n "$url" ] || fail "say where Bosun is, with --git URL or --path CHECKOUT"
    history=$scratch/clone
    git clone --quiet -- "$url" "$history"
    [ -z "$ref" ] || git -C "$history" checkout --quiet --detach "$ref" -- 2>/dev/null ||
      fail "that repository has no tag, branch or commit called ${ref#origin/}"
  fi
  [ -f "$history/template/.bosun.toml.liquid" ] || fail "that is not Bosun 0.2.0 or later"
  # Not the whole checkout, which may have gigabytes in target/.
  bosun=$scratch/bosun
  mkdir "$bosun"
  for part in cargo-generate.toml CHANGELOG.md charts runtime template; do
    cp -R "$history/$part" "$bosun"
  done
}

# Generates the project called $1 from $bosun, with any further options, and names its folder $fresh.
generate() {
  command -v cargo-generate >/dev/null || cargo generate --version >/dev/null 2>&1 ||
    fail "this needs cargo-generate: cargo install cargo-generate --version 0.23.14 --locked"
  while IFS= read -r value; do
    set -- "$@" --define "$value"
  done <"$scratch/values"
  mkdir "$scratch/fresh"
  USER=${USER:-bosun} cargo generate --path "$bosun" --silent --vcs none \
    --destination "$scratch/fresh" --name "$@" >"$scratch/log" 2>&1 || {
    cat "$scratch/log" >&2
    exit 1
  }
  fresh=$(find "$scratch/fresh" -mindepth 1 -maxdepth 1)
}

# Gives Cargo.lock the versions that Bosun was tested with, of the crates that it lacks.
update_lock() {
  if [ -f Cargo.lock ]; then
    awk 'BEGIN { RS = ""; FS = "\n" }
      { split($3, v, /[".]/); crate = $2 " " (v[2] > 0 ? v[2] : "0." v[3]) }
      NR == FNR { locked[crate]; next }
      /\nsource = / && !(crate in locked) { print "\n" $0 }' \
      Cargo.lock "$fresh/Cargo.lock" >"$scratch/missing"
    cat "$scratch/missing" >>Cargo.lock
  else
    cp "$fresh/Cargo.lock" Cargo.lock
  fi
  cargo update --quiet --workspace
}
