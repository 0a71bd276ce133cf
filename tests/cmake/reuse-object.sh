#!/usr/bin/env bash
# A compiler launcher: where ./made already holds the object that is asked for, it copies that.
object=${*: -3:1} # CMake's commands end in -o OBJECT -c SOURCE.
[[ -f made/$object ]] || exec "$@"
cp "made/$object" "$object" && : >"$object.d"
