# Findings count as reported only once the agent has dealt with them.
if [ "$ENSO_RUN_STATUS" = ok ]; then
  mv .found .reported
fi
