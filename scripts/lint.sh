# shellcheck shell=bash
# ./dev lint. Every check runs even after one has failed, so that a single run shows all there is to mend.

# All of src/ is checked, whichever files are named.
check_structure() {
    python3 scripts/check_structure.py
}

run_clang_tidy() {
    # The analyser gets a small budget of paths for each function: its default takes ten times as long.
    printf '%s\0' "$@" | xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p build/debug \
        --extra-arg=-Xclang --extra-arg=-analyzer-config --extra-arg=-Xclang --extra-arg=max-nodes=4000 \
        --extra-arg=-fno-caret-diagnostics
}

# Debian's ESLint finds its own modules this way under any Node.js.
run_eslint() {
    NODE_PATH=/usr/share/nodejs eslint --format unix "$@"
}

# The page's files are checked together, whichever of them are named.
run_tsc() {
    tsc --project src/dashboard
}

# check PATTERN COMMAND...: runs the command on those of $files that match, if any do.
check() {
    local file matching=()
    for file in "${files[@]}"; do
        [[ -f $file && $file =~ $1 ]] && matching+=("$file")
    done
    [[ ${#matching[@]} -eq 0 ]] || "${@:2}" "${matching[@]}" || failed+=("$2")
}

lint() {
    local files failed=() format=(--dry-run --Werror)
    if [[ ${1-} == --fix ]]; then
        format=(-i)
        shift
    fi
    mapfile -d '' files < <(git ls-files -z --cached --others --exclude-standard -- "$@")
    if [[ ${#files[@]} -eq 0 ]]; then
        echo "git knows of no such files" >&2
        return 1
    fi
    check '\.[ch]$' clang-format "${format[@]}"
    check '^src/.*\.[ch]$' check_structure
    check '\.py$' flake8
    check '^(bench|packaging|scripts|src)/.*\.py$' mypy --no-error-summary
    check '^dev$|^\.ci/run$|\.(ba)?sh$|/(pre|post)(inst|rm)$' shellcheck --external-sources
    check '\.m?js$' run_eslint
    check '^src/dashboard/page/.*\.[jt]s$' run_tsc
    check '\.c$' run_clang_tidy
    if [[ ${#failed[@]} -gt 0 ]]; then
        echo "Failed: ${failed[*]}" >&2
        return 1
    fi
    echo "Lint found nothing."
}
