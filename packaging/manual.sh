#!/usr/bin/env bash
# manual.sh PROGRAM PAGE: writes the program's manual page, with its own --help in place of the template's @HELP@.
set -euo pipefail
program=$1 page=$2
name=$(basename "$program")

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/^[.']/\\\\\\&&/"
}

# Its help gives each option a line, and a more deeply indented one for the meaning.
describe_server() {
    "$program" --help | sed '1,/^Options/d' | escape | sed -E -e 's/^  (\\-[^ ]+) (.*)/.TP\n\\fB\1\\fR \2/' -e 's/^ +/\\\&/'
}

describe_tool() {
    local subcommand
    for subcommand in $("$program" --help | awk '/^  [a-z]/ { print $1 }'); do
        printf '.SS "ebb %s"\n.nf\n' "$subcommand"
        "$program" "$subcommand" --help | escape
        echo .fi
    done
}

version=$("$program" --version)
if [[ $name == ebb-server ]]; then help=$(describe_server); else help=$(describe_tool); fi
template=$(<"$(dirname "$0")/$name.1.in")
template=${template//@VERSION@/${version##* }}
printf '%s\n' "${template%%@HELP@*}$help${template#*@HELP@}" >"$page"
