# shellcheck shell=bash
# ./dev lint. Every check runs even after one has failed, so that a single run shows all there is to mend.

# A folder of src/ includes only from itself and from those before it here.
layers="base memory types keyspace audit protocol net runtime access commands scripting persistence replication cluster dashboard server tool"

check_include_direction() {
    awk -v layers="$layers" '
        BEGIN { for (count = split(layers, names); count > 0; count--) rank[names[count]] = count }
        function fail(cause) { print FILENAME ":" FNR ": " cause; failed = 1 }
        FNR == 1 {
            split(FILENAME, path, "/")
            own = path[2]
            if (!(own in rank)) fail("src/" own " has no place among the layers in scripts/lint.sh")
        }
        /^[ \t]*#[ \t]*include/ {
            split($0, path, /["<\/]/)
            if ($0 ~ /\.\.\//) fail("name the header from src/, not through ..")
            else if (path[2] in rank && own in rank && rank[path[2]] > rank[own])
                fail(own " may not include from " path[2])
        }
        END { exit failed }' "$@"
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
    check '^src/.*\.[ch]$' check_include_direction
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
