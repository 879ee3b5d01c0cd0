# Shared implementation of the shims in this directory, which route python, pip and poetry through uv into the
# project's virtual environment. Compatible with bash 3.2, the version in macOS.

route_command() {
  local name=$1
  shift
  remove_shims_from_path
  type -P uv >/dev/null || exec "$name" "$@"
  find_project
  case $name in
    python*) route_python "$name" "$@" ;;
    pip*) route_pip "$@" ;;
    poetry) route_poetry "$@" ;;
  esac
}

# uv, Poetry and pyenv search PATH for python. Removing every shim directory from PATH prevents infinite recursion.
remove_shims_from_path() {
  local directory filtered_path='' remaining_path=$PATH:
  while [[ -n $remaining_path ]]; do
    directory=${remaining_path%%:*}
    remaining_path=${remaining_path#*:}
    [[ -e ${directory:-.}/uv-shims.bash ]] || filtered_path+=:$directory
  done
  export PATH=${filtered_path#:}
}

# Sets `project` to the nearest directory that is a Python project or a repository root. Defaults to $PWD.
find_project() {
  local marker
  project=$PWD
  while [[ -n $project && $project != "$HOME" ]]; do
    for marker in .venv pyproject.toml setup.py .python-version .git; do
      [[ -e $project/$marker ]] && return
    done
    project=${project%/*}
  done
  project=$PWD
}

# Succeeds if $1 exists in `project` or an ancestor within the repository. The lockfile, .python-version and .venv of a
# uv workspace member are in the workspace root.
exists_in_project_or_ancestor() {
  local directory=$project
  until [[ -e $directory/$1 ]]; do
    [[ -z $directory || -e $directory/.git ]] && return 1
    directory=${directory%/*}
  done
}

# Sets `environment` to the active virtual or Conda environment, and fails if there is none. Ignores Conda's base
# environment, which is active in every shell.
find_active_environment() {
  environment=
  if [[ -n $VIRTUAL_ENV ]]; then
    environment=$VIRTUAL_ENV
  elif [[ $CONDA_DEFAULT_ENV != base ]]; then
    environment=$CONDA_PREFIX
  fi
  [[ -n $environment && -x $environment/bin/python ]]
}

uses_poetry() {
  [[ ! -e $project/uv.lock ]] && { [[ -e $project/poetry.lock ]] || grep -qs '^\[tool\.poetry[].]' "$project/pyproject.toml"; }
}

can_run_poetry() {
  uses_poetry && type -P poetry >/dev/null
}

route_python() {
  local name=$1
  shift
  # uv queries each python on PATH while it holds the environment lock. A nested uv would deadlock on that lock.
  [[ $1 == -I && $* == *get_interpreter_info* ]] && exec "$name" "$@"
  [[ $1 == -m && $2 == pip ]] && route_pip "${@:3}"
  find_active_environment && exec "$environment/bin/python" "$@"
  can_run_poetry && exec poetry run python "$@"
  exists_in_project_or_ancestor uv.lock && exec uv run --quiet python "$@"
  # Without a .venv or .python-version, use the interpreter on PATH, so that its installed packages stay available.
  if ! exists_in_project_or_ancestor .venv && ! exists_in_project_or_ancestor .python-version; then
    type -P "$name" >/dev/null && exec "$name" "$@"
    type -P python3 >/dev/null && exec python3 "$@"
  fi
  # Without --no-project, uv would create a lockfile in a repository that does not use uv.
  exec uv run --quiet --no-project python "$@"
}

route_pip() {
  local argument subcommand='' uv_args=()
  for argument in "$@"; do
    [[ -z $subcommand && $argument != -* ]] && subcommand=$argument
    # Drop flags that do not apply: uv never prompts, and it installs into the project's environment.
    case $argument in -y | --yes | --user | --break-system-packages | --no-input) ;; *) uv_args+=("$argument") ;; esac
  done
  case $subcommand in
    install | uninstall | list | freeze | show | check) ;;
    *) run_real_pip "$@" ;;
  esac
  if ! find_active_environment; then
    can_run_poetry && exec poetry run pip "$@"
    if ! exists_in_project_or_ancestor .venv; then
      [[ $subcommand == *install ]] || run_real_pip "$@"
      create_environment || exit
    fi
  fi
  [[ $subcommand == install ]] && export_pip_indexes
  exec uv pip "${uv_args[@]}"
}

run_real_pip() {
  type -P pip3 >/dev/null && exec pip3 "$@"
  exec uv tool run --quiet pip "$@"
}

# Outside a uv project, include the system site-packages, so that packages that were importable remain importable.
create_environment() {
  if exists_in_project_or_ancestor uv.lock; then
    uv sync --quiet
  else
    UV_PYTHON_PREFERENCE=${UV_PYTHON_PREFERENCE:-system} uv venv --quiet --system-site-packages --directory "$project"
  fi
}

# uv does not read pip's configuration. Without its index URLs, uv would request private packages from PyPI.
export_pip_indexes() {
  local pip_config
  pip_config=$(pip3 config list 2>/dev/null)
  export_if_unset UV_INDEX_URL "${PIP_INDEX_URL:-$(get_pip_setting index-url)}"
  export_if_unset UV_EXTRA_INDEX_URL "${PIP_EXTRA_INDEX_URL:-$(get_pip_setting extra-index-url)}"
}

get_pip_setting() {
  sed -En "s/\\\\n/ /g; s/^(global|install)\.$1=' *(.*)'$/\2/p" <<<"$pip_config" | tail -n 1
}

export_if_unset() {
  [[ -n ${!1} || -z $2 ]] || export "$1=$2"
}

route_poetry() {
  can_run_poetry && exec poetry "$@"
  if uses_poetry; then
    echo "poetry: this project uses Poetry, which is not installed. Install it with: uv tool install poetry" >&2
    exit 127
  fi
  case $1 in
    add | remove | run | lock | build) exec uv "$@" ;;
    install | sync) exec uv sync "${@:2}" ;;
    update) (($# == 1)) && exec uv sync --upgrade ;;
    show) (($# == 1)) && exec uv tree ;;
    init) exec uv init --bare ;;
    new) exec uv init --package "${@:2}" ;;
  esac
  type -P poetry >/dev/null && exec poetry "$@"
  echo "poetry: this project does not use Poetry. Use uv add, uv remove, uv sync or uv run." >&2
  exit 1
}
