# Bash completion for weft, mpiexec and mpirun. The words come from the commands' own help.

_weft_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "${COMP_WORDS[COMP_CWORD]}")
}

_weft_options() {
    grep -oP '(?<=[ [|])--?[A-Za-z][\w-]*' | sort -u
}

_weft() {
    if ((COMP_CWORD == 1)); then
        _weft_offer -W "$("$1" --help | sed -n 's/^  weft \([a-z-]*\).*/\1/p' | sort -u)"
    elif [[ $2 == -* ]]; then
        _weft_offer -W "$("$1" --help | grep -F "  weft ${COMP_WORDS[1]} " | _weft_options)"
    elif ((COMP_CWORD == 2)) && [[ $3 != top && $3 != stacks ]]; then
        _weft_offer -c
    fi
}

_weft_mpiexec() {
    if [[ $3 == --set ]]; then
        local weft
        weft=$(dirname "$(realpath "$(command -v "$1")")")/weft
        _weft_offer -S = -W "$("$weft" info --markdown | sed -n 's/^| `\([a-z0-9_]*\)` .*/\1/p')"
    elif [[ $3 == --with-ft ]]; then
        _weft_offer -W ulfm
    elif [[ $2 == -* ]]; then
        _weft_offer -W "$("$1" --help | _weft_options)"
    fi
}

complete -o default -F _weft weft
complete -o default -F _weft_mpiexec mpiexec mpirun
