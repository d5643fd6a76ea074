# Starts the agent only if there are new exchanges, or notes without cues. It prints none of them,
# because a run's record would keep text that may later be forgotten.
enso memory pending --check
case $? in
    0) exit 0 ;;
    3) exit 1 ;;
    *) echo "ENSO_ERROR: could not read memory; try: enso memory pending" >&2; exit 2 ;;
esac
