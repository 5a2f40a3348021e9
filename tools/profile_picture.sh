#!/bin/sh
# Remakes docs/images/profile.png. Needs a build, and Debian's chromium, fonts-inter and pngquant.
set -eu
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

build/bin/mpicc -g examples/unbalanced.c -o "$scratch/unbalanced"
build/bin/mpiexec -n 8 --profile "$scratch/report.html" "$scratch/unbalanced"
# Root cannot use the sandbox, and the page is our own.
chromium --headless --no-sandbox --disable-gpu --disable-background-networking --hide-scrollbars \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir="$scratch/browser" --log-level=3 \
    --window-size=1080,905 --force-device-scale-factor=1.5 --screenshot="$scratch/page.png" \
    "file://$scratch/report.html"
pngquant --force --strip --nofs --output docs/images/profile.png 64 "$scratch/page.png"
