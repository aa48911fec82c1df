#!/usr/bin/env bash
# The Action's first step: install cubinsize into its own directory, which the last step removes.
# Every package comes from lock.txt, as a wheel whose hash is checked. So any index will do.
set -euo pipefail

directory=$(mktemp -d "$RUNNER_TEMP/cubinsize.XXXXXX")
echo "directory=$directory" >> "$GITHUB_OUTPUT"
cd "$GITHUB_ACTION_PATH" # away from the workspace's uv.toml and .python-version

# The job's settings are meant for its own build. Only those that say how to reach a server stay.
unset PYTHONHOME PYTHONPATH VIRTUAL_ENV CONDA_PREFIX
for name in "${!UV_@}" "${!HATCH_@}"; do
    case $name in
        UV_DEFAULT_INDEX | UV_INDEX | UV_INDEX_URL | UV_INDEX_*_USERNAME | UV_INDEX_*_PASSWORD) ;;
        UV_HTTP_* | UV_INSECURE_HOST | UV_KEYRING_PROVIDER | UV_PYTHON_INSTALL_MIRROR) ;;
        *) unset "$name" ;;
    esac
done
export UV_CACHE_DIR="$directory/cache" UV_PYTHON_INSTALL_DIR="$directory/python"

# uv reads none of pip's settings. `pip config get` reads one scope per call, and neither the
# environment nor PIP_CONFIG_FILE. The loops are in pip's order of precedence.
get_pip_setting() {
    local key=$1 pip_variable=$2 section scope
    printenv "$pip_variable" | grep . && return
    for section in install global; do
        for scope in --site --user --global; do
            pip3 config get "$scope" "$section.$key" 2> /dev/null && return
        done
    done
}
take_from_pip() {
    local variable=$1 value
    if [[ -z ${!variable:-} ]] && value=$(get_pip_setting "$2" "$3"); then
        value=${value//$'\r'/}
        export "$variable=${value//$'\n'/ }"
    fi
}
[[ -f ${SSL_CERT_FILE:-} ]] || unset SSL_CERT_FILE
take_from_pip SSL_CERT_FILE cert PIP_CERT
[[ -f ${SSL_CERT_FILE:-} ]] || unset SSL_CERT_FILE
take_from_pip UV_INSECURE_HOST trusted-host PIP_TRUSTED_HOST
[[ -n ${UV_DEFAULT_INDEX:-} ]] || take_from_pip UV_INDEX_URL index-url PIP_INDEX_URL

# A bare Linux image has no certificates, and there uv's own serve.
if [[ $OSTYPE != linux* ]] || compgen -G '/etc/ssl/certs/*' > /dev/null; then
    export UV_SYSTEM_CERTS=1
fi

# +gil excludes free-threaded builds, for which some packages have no wheel.
install_packages() {
    local lock=cubinsize/github/lock.txt
    rm -rf "$directory/venv"
    "$CUBINSIZE_UV" venv --quiet --no-project --python cpython@3.15+gil "$directory/venv" &&
        python=$("$CUBINSIZE_UV" python find --no-config "$directory/venv") &&
        "$CUBINSIZE_UV" pip install --quiet --python "$python" --index-strategy unsafe-first-match \
            --require-hashes --only-binary :all: --no-deps --requirement "$lock" &&
        "$CUBINSIZE_UV" pip install --quiet --python "$python" --no-config \
            --no-index --no-build-isolation --no-deps .
}

# A job's index may be no mirror, such as PyTorch's, and its uv.toml may forbid anything.
if ! install_packages; then
    echo "That failed with the job's index and uv settings. Trying again without them."
    unset UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL
    export UV_NO_CONFIG=1
    install_packages
fi
echo "python=$python" >> "$GITHUB_OUTPUT"
