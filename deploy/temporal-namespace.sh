#!/bin/sh
# Creates TEMPORAL_NAMESPACE with 90 days of retention. One that exists is left as its operator set it.
set -eu

for _ in $(seq 30); do
  if temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1; then
    echo "Namespace $TEMPORAL_NAMESPACE is there."
    exit 0
  fi
  # The server opens its port a moment before it can register a namespace.
  temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 90d || sleep 2
done
echo "Namespace $TEMPORAL_NAMESPACE could not be created at $TEMPORAL_ADDRESS." >&2
exit 1
