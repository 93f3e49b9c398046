#compdef whymem
# Completion for whymem. The build fills in the tables.

_whymem_describe() {
    local name kind=$1
    local -a described
    shift
    for name; do
        described+=("$name:$summary_of[$name]")
    done
    _describe -t ${kind}s $kind described
}

# For a value or an argument, as help writes it.
_whymem_value() {
    case $1 in
    *FILE* | *BASE*) _files ;;
    DIR) _files -/ ;;
    *COMMAND*) _whymem_describe command ${(k)arguments_of} ;;
    *'|'*) compadd -- ${(s:|:)${1//[\[\]]/}} ;;
    *) _message -- ${1:-no arguments} ;;
    esac
}

_whymem() {
    local -A arguments_of options_of value_of summary_of
    # @@tables
    # @@summaries
    local index each pending
    local -a plain
    for ((index = 2; index < CURRENT; index++)); do
        each=$words[index]
        if [[ -n $pending ]]; then
            pending=
        elif [[ $each == -- && $plain[1] == run ]]; then
            shift $index words
            ((CURRENT -= index))
            _normal
            return
        elif [[ $each == -* ]]; then
            pending=${value_of[$plain[2]$each]:-$value_of[$each]}
        else
            plain+=($each)
        fi
    done
    [[ -z $pending ]] && compset -P 1 '--*=' &&
        pending=${value_of[$plain[2]${IPREFIX%=}]:-$value_of[${IPREFIX%=}]}

    local command=$plain[2]
    [[ $plain[1] == help ]] && command=help
    if [[ -n $pending ]]; then
        _whymem_value $pending
    elif [[ $plain[1] == run ]]; then
        compadd -- ${=options_of[run]} --
    elif [[ $PREFIX == -* ]]; then
        _whymem_describe option ${=options_of[all]} ${=options_of[$command]}
    elif [[ -n $command ]]; then
        _whymem_value $arguments_of[$command]
    elif (($#plain)); then
        _whymem_value COMMAND
    else
        _alternative 'commands:command:(run help)' 'processes:pid:_pids' \
            'processes-names:process:_process_names -a' 'files:core or snapshot:_files'
    fi
}

_whymem "$@"
