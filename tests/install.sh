#!/usr/bin/env bash
# Installs the last commit outside the checkout, from git and from its package, and embeds it in another crate.
# It builds ablate three times, so `cargo test` leaves it out.
#
#   tests/install.sh [PROFILE [TARGET_DIR [CARGO_FLAG...]]]
#
# PROFILE is release by default. A TARGET_DIR that has built that profile saves building the dependencies.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
profile=${1:-release}
target=$(realpath -m "${2:-$scratch/target}")
flags=(--profile "$profile" --target-dir "$target" "${@:3}")
cd "$scratch"

# A clone has only what is committed.
git clone --quiet "$repository" clone
(cd clone && cargo package --quiet --locked --no-verify --target-dir "$scratch")
crate=$(echo package/ablate-*.crate)
size=$(wc -c <"$crate")
echo "The package has $size bytes."
[ "$size" -lt 10000000 ]
mkdir unpacked
tar -xzf "$crate" -C unpacked --strip-components 1

# Installs into the folder $1 from the source that the other arguments name, and starts as a new user would.
try() {
  cargo install --locked --root "$1" "${flags[@]}" "${@:2}"
  mkdir "$1/work"
  (
    cd "$1/work"
    unset ABLATE_STORE
    ../bin/ablate new first
    ../bin/ablate run first.rhai --set epochs=1 --set seeds=1
    grep -q with_volume out/first/comparisons.csv
    ../bin/ablate new second --from tegru
    ../bin/ablate check second.rhai --set scenario=UNI >/dev/null
    ../bin/ablate doc --markdown | cmp - "$scratch/unpacked/docs/reference.md"
  )
}
try from-git --git "file://$scratch/clone" ablate
rm -rf clone
try from-package --path unpacked

mkdir -p embedder/src
cp unpacked/examples/functions.rs embedder/src/main.rs
cp unpacked/Cargo.lock embedder/
{
  printf '[package]\nname = "embedder"\nedition = "2024"\n\n'
  printf '[dependencies]\nablate = { path = "../unpacked", default-features = false }\n\n'
  # With the same profiles and lockfile, most of what is built serves again.
  awk '/^\[/ { keep = /^\[profile/ } keep' unpacked/Cargo.toml
} >embedder/Cargo.toml
cd embedder
cargo tree --edges normal --prefix none >dependencies
if grep -E '^(clap|ctrlc|indicatif|mimalloc) ' dependencies; then
  echo "The library depends on what only the command needs." >&2
  exit 1
fi
TMPDIR=$scratch cargo run "${flags[@]}" | tee output
grep -q 'look-ahead in column `score`' output
echo "Installed from git and from the package, and embedded."
