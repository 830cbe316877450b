#!/usr/bin/env bash
# check_exports.sh LIBRARY: the core has the name and the symbols that programs of version 1 ask for.
set -euo pipefail
export LC_ALL=C
table=$(dirname "$0")/v1/functions.def

if [[ $(readelf --dynamic "$1") != *'soname: [liboprack.so.1]'* ]]; then
  echo "the SONAME of $1 is not liboprack.so.1" >&2
  exit 1
fi
if ! diff <(sed -n 's/^EXPORTED(\([a-z0-9_]*\),.*/\1/p' "$table" | sort) \
  <(readelf --dyn-syms --wide "$1" | sed -n 's/.* \(oprack_[a-z0-9_]*\)@@\?OPRACK_1$/\1/p' | sort -u); then
  echo "the node OPRACK_1 has lost (<) or gained (>) functions; see core/oprack.map" >&2
  exit 1
fi
