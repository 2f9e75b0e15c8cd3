# shellcheck shell=bash
# Completion for ebb and ebb-server. The words come from each program's --help, and anything else is a file name.

_ebb_flags() {
    "$@" --help 2>/dev/null | grep -oE -- '--[a-z][a-z0-9-]*'
}

_ebb_server() {
    local program=$1 word=$2 previous=$3 words=
    if [[ $word == -* ]]; then
        words="--help --version $("$program" --help | awk '/^  --/ { print $1 }')"
    elif [[ $previous == --* ]]; then
        words=$("$program" --help | awk -v option="$previous" '
            found { if (sub(/.* One of /, "")) { sub(/\..*/, ""); gsub(/[`,]/, ""); print }; exit }
            $1 == option && $2 ~ /^(yes|no)$/ { print "yes no" }
            $1 == option { found = 1 }')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}

_ebb() {
    local program=$1 word=$2 words=
    if [[ $COMP_CWORD -eq 1 ]]; then
        words="--help --version $("$program" --help | awk '/^  [a-z]/ { print $1 }')"
    elif [[ $word == -* ]]; then
        words="--help $(_ebb_flags "$program" "${COMP_WORDS[1]}")"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word" | sort -u)
}

complete -o default -F _ebb_server ebb-server
complete -o default -F _ebb ebb
