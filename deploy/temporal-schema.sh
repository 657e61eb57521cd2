#!/bin/sh
# Creates Temporal's two databases, or brings their schemas up to date.
# The tool reads SQL_HOST, SQL_PORT, SQL_USER and SQL_PASSWORD, and has the schemas built in.
set -eu

prepare() {
  for step in create 'setup-schema -v 0.0' "update-schema --schema-name postgresql/v12/$2"; do
    # shellcheck disable=SC2086 # A step is several words.
    temporal-sql-tool --plugin postgres12 --db "$1" $step
  done
}

prepare temporal temporal
prepare temporal_visibility visibility
