# shellcheck shell=bash
# Completion for whymem. The build fills in the tables.

_whymem_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$word")
}

# For a value or an argument, as help writes it.
_whymem_value() {
    case $1 in
    *FILE* | *BASE*) compopt -o default ;;
    DIR) compopt -o dirnames ;;
    *COMMAND*) _whymem_offer -W "${!arguments_of[*]}" ;;
    *'|'*) _whymem_offer -W "${1//[\[\]|]/ }" ;;
    esac
}

_whymem_targets() {
    local process name targets=(run help)
    for process in /proc/[0-9]*; do
        { read -r name <"$process/comm"; } 2>/dev/null || continue
        targets+=("${process#/proc/}")
        # A process picks its own name, and compgen expands what it is given.
        [[ $name == *[^[:alnum:]_.+-]* ]] || targets+=("$name")
    done
    _whymem_offer -W "${targets[*]}"
    compopt -o filenames
    _whymem_offer -f
}

_whymem() {
    local -A arguments_of options_of value_of
    # @@tables
    local word=$2 index each pending='' plain=()
    COMPREPLY=()
    for ((index = 1; index < COMP_CWORD; index++)); do
        each=${COMP_WORDS[index]}
        if [[ $pending ]]; then
            # bash makes three words of --option=value.
            [[ $each == = ]] || pending=
        elif [[ $each == -- && ${plain[0]-} == run ]]; then
            ((index + 1 == COMP_CWORD)) && _whymem_offer -c
            compopt -o default
            return
        elif [[ $each == -* ]]; then
            pending=${value_of[${plain[1]-}$each]-${value_of[$each]-}}
        else
            plain+=("$each")
        fi
    done

    local command=${plain[1]-}
    [[ ${plain[0]-} == help ]] && command=help
    if [[ $pending ]]; then
        _whymem_value "$pending"
    elif [[ ${plain[0]-} == run ]]; then
        _whymem_offer -W "${options_of[run]} --"
    elif [[ $word == -* ]]; then
        _whymem_offer -W "${options_of[all]} ${command:+${options_of[$command]-}}"
    elif [[ $command ]]; then
        _whymem_value "${arguments_of[$command]-}"
    elif ((${#plain[@]})); then
        _whymem_value COMMAND
    else
        _whymem_targets
    fi
}

complete -F _whymem whymem
