# A worker, the server, Temporal and LoopGrid Core, on PostgreSQL. Make .env first: see docs/deployment.md.
name: loopgrid-temporal

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 12
  start_period: 60s

x-postgres: &postgres
  restart: unless-stopped
  # In any other time zone, Core reads its timestamps back shifted and nothing verifies.
  command: [postgres, -c, timezone=UTC]
  healthcheck:
    <<: *health
    # Over TCP, because the server that sets up a new database listens on the socket alone.
    test: [CMD, pg_isready, --host, 127.0.0.1]

x-temporal-job: &temporal-job
  image: temporalio/admin-tools:1.31.0
  restart: on-failure:5
  entrypoint: [/bin/sh]
  volumes: [./deploy:/deploy:ro]

x-ours: &ours
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-process: &process
  <<: *ours
  restart: unless-stopped
  stop_grace_period: 30s
  volumes: [core-key:/keys:ro]
  depends_on:
    decisions-db: { condition: service_healthy }
    namespace: { condition: service_completed_successfully }
    core-key: { condition: service_completed_successfully }

x-settings: &settings
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: default
  LOOPGRID_BASE_URL: http://core:8000
  LOOPGRID_API_KEY_FILE: /keys/core
  LOOPGRID_TEMPORAL_SECRET: ${LOOPGRID_TEMPORAL_SECRET:?run node deploy/make-env.mjs}
  LOOPGRID_TEMPORAL_DATABASE_URL: postgres://decisions:${DECISIONS_DB_PASSWORD:?run node deploy/make-env.mjs}@decisions-db:5432/decisions
  LOOPGRID_TEMPORAL_PUBLIC_URL: ${LOOPGRID_TEMPORAL_PUBLIC_URL:-http://127.0.0.1:8780}
  LOOPGRID_TEMPORAL_UI_URL: http://127.0.0.1:8233

services:
  temporal-db:
    <<: *postgres
    image: postgres:16
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &temporal-db-password ${TEMPORAL_DB_PASSWORD:?run node deploy/make-env.mjs}
    volumes: [temporal-db:/var/lib/postgresql/data]

  schema:
    <<: *temporal-job
    command: [/deploy/temporal-schema.sh]
    environment:
      SQL_HOST: temporal-db
      SQL_PORT: 5432
      SQL_USER: temporal
      SQL_PASSWORD: *temporal-db-password
    depends_on:
      temporal-db: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: temporal-db
      POSTGRES_USER: temporal
      POSTGRES_PWD: *temporal-db-password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/loopgrid.yaml
    volumes: [./deploy/temporal-settings.yaml:/etc/temporal/config/dynamicconfig/loopgrid.yaml:ro]
    ports: [127.0.0.1:7233:7233]
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      schema: { condition: service_completed_successfully }

  namespace:
    <<: *temporal-job
    command: [/deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: [127.0.0.1:8233:8080]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, http://127.0.0.1:8080/]
    depends_on:
      temporal: { condition: service_healthy }

  core-db:
    <<: *postgres
    image: postgres:18
    environment:
      POSTGRES_USER: loopgrid
      POSTGRES_PASSWORD: ${CORE_DB_PASSWORD:?run node deploy/make-env.mjs}
    volumes: [core-db:/var/lib/postgresql]

  core:
    image: ${CORE_IMAGE:-ghcr.io/cybertechsoft/loopgrid:edge}
    restart: unless-stopped
    environment:
      LOOPGRID_ENV: production
      LOOPGRID_DATABASE_URL: postgresql+psycopg://loopgrid:${CORE_DB_PASSWORD}@core-db:5432/loopgrid
      LOOPGRID_REQUIRE_USER_AUTH: "true"
      LOOPGRID_PLATFORM_ADMIN_KEY: &core-admin-key ${CORE_ADMIN_KEY:?run node deploy/make-env.mjs}
      LOOPGRID_BOOTSTRAP_TOKEN: ${CORE_BOOTSTRAP_TOKEN:?run node deploy/make-env.mjs}
      LOOPGRID_INGEST_RATE_LIMIT_PER_MINUTE: 60000
    # Holds the signing key. Without it, no older event passes Core's verification.
    volumes: [core-data:/app/data]
    ports: [127.0.0.1:8000:8000]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready', timeout=4)"]
    depends_on:
      core-db: { condition: service_healthy }

  core-key:
    <<: *ours
    restart: on-failure:5
    entrypoint: [node]
    command: [deploy/core-key.mjs, /keys/core]
    environment:
      LOOPGRID_BASE_URL: http://core:8000
      CORE_ADMIN_KEY: *core-admin-key
    volumes: [core-key:/keys]
    depends_on:
      core: { condition: service_healthy }

  # Remembers which actions have run, after Temporal has forgotten them. Agents have no need to reach it.
  decisions-db:
    <<: *postgres
    image: postgres:18
    environment:
      POSTGRES_USER: decisions
      POSTGRES_PASSWORD: ${DECISIONS_DB_PASSWORD:?run node deploy/make-env.mjs}
    volumes: [decisions-db:/var/lib/postgresql]

  # It publishes no port, so that `--scale worker=3` works.
  worker:
    <<: *process
    command: [worker, --host, 0.0.0.0, --port, "9464"]
    environment:
      <<: *settings
      LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY: ${LOOPGRID_TEMPORAL_REVIEW_PUBLIC_KEY:?run node deploy/make-env.mjs}
    healthcheck:
      <<: *health
      test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/ready').then(({ ok }) => process.exit(ok ? 0 : 1))"]

  server:
    <<: *process
    command: [serve, --host, 0.0.0.0, --port, "8780"]
    environment:
      <<: *settings
      LOOPGRID_TEMPORAL_REVIEW_KEY: ${LOOPGRID_TEMPORAL_REVIEW_KEY:?run node deploy/make-env.mjs}
      LOOPGRID_TEMPORAL_TOKENS: ${LOOPGRID_TEMPORAL_TOKENS:?run node deploy/make-env.mjs}
    ports: [127.0.0.1:8780:8780]
    healthcheck:
      <<: *health
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8780/ready').then(({ ok }) => process.exit(ok ? 0 : 1))"]

volumes:
  decisions-db:
  temporal-db:
  core-db:
  core-data:
  core-key:
