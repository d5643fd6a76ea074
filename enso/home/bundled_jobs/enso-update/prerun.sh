# The announcement is one fixed sentence, so it needs no agent: the gate stays shut.
if ! said=$(enso update check --announce 2>&1); then
  echo "ENSO_ERROR: $(head -n 1 <<<"$said")" >&2
  exit 2
fi
exit 1
