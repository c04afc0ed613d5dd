#!/bin/sh
# Remakes the two fonts here from Arimo (Debian's fonts-croscore 20201225) with fonttools.
# Kept: Latin, Greek, Cyrillic, punctuation, arrows and common mathematical signs.
# Kerning goes, so that the width of a text is the sum of its letters' widths.
set -eu
from=${1:?usage: subset.sh FOLDER_WITH_ARIMO}
for weight in Regular Bold; do
    python3 -m fontTools.subset "$from/Arimo-$weight.ttf" \
        --unicodes=20-7E,A0-17F,218-21B,384-3CE,400-45F,2010-2027,2030,20AC,2190-2195,2202-2265,FFFD \
        --no-hinting --layout-features= --drop-tables+=kern --notdef-outline --name-IDs='*' \
        --output-file="$(dirname "$0")/Arimo-$weight.ttf"
done
