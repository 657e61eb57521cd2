#!/bin/sh
# Creates Temporal's two databases, or brings their schemas up to date. The password is in SQL_PASSWORD.
set -eu

prepare() {
  for step in create 'setup-schema -v 0.0' "update-schema -d /etc/temporal/schema/postgresql/v12/$2/versioned"; do
    # shellcheck disable=SC2086 # A step is several words.
    temporal-sql-tool --plugin postgres12 --ep temporal-db -p 5432 -u temporal --db "$1" $step
  done
}

prepare temporal temporal
prepare temporal_visibility visibility
