#!/bin/sh
# Builds the fuzz target with stable Rust and a C++ compiler, and runs it for ten minutes.
# Arguments go to libFuzzer.
set -eu
cd "$(dirname "$0")"

# Naming the target keeps these flags away from build scripts.
host=$(rustc --print host-tuple)
RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module \
-Cllvm-args=-sanitizer-coverage-level=3 \
-Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
-Cllvm-args=-sanitizer-coverage-pc-table" \
    cargo build --target "$host"

mkdir -p corpus artifacts
# So that a size which a damaged file declares cannot be reserved unnoticed.
ulimit -v 2000000
exec "target/$host/debug/parsers" -dict=parsers.dict -artifact_prefix=artifacts/ \
    -max_len=2048 -max_total_time=600 "$@" corpus seeds ../tests/fixtures
