# Wake the agent only for errors and parked messages that it has not already reported.
report=$(enso doctor)
if [ -z "$report" ]; then
  echo "ENSO_ERROR: enso doctor gave no report" >&2
  exit 2
fi
problems=$(awk '/^[a-z]+: / { keep = /^(error|warning: messages):/ } keep' <<<"$report")
if [ -z "$problems" ]; then
  rm -f .found .reported
  exit 1
fi
echo "$problems" >.found
cmp -s .found .reported && exit 1
sed 's/^/    /' .found
