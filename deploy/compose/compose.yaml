# Tenure's API and two Temporal workers, on Temporal and PostgreSQL. Set POSTGRES_PASSWORD and TENURE_TOKEN, then:
#   docker compose up --detach
name: tenure

x-tenure: &tenure
  build: ../..
  restart: unless-stopped
  # Longer than a Temporal worker takes to finish its calls.
  stop_grace_period: 60s
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    TEMPORAL_NAMESPACE: tenure
    TENURE_TOKEN: ${TENURE_TOKEN:?}
  volumes: ['./config:/etc/tenure:ro']
  depends_on:
    namespace: { condition: service_completed_successfully }

services:
  api:
    <<: *tenure
    command: [api]
    ports: ['127.0.0.1:7400:7400']

  worker:
    <<: *tenure
    command: [worker]
    deploy: { replicas: 2 }

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ['database:/var/lib/postgresql/data']
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 3s
      retries: 40

  # Makes Temporal's two databases, or brings them up to its version.
  schema:
    image: temporalio/admin-tools:1.31.0
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD:?}
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $${pair%:*}"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$${pair#*:}/versioned"
        done
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${POSTGRES_PASSWORD:?}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    volumes: ['./temporal.yaml:/etc/temporal/dynamic.yaml:ro']
    depends_on:
      schema: { condition: service_completed_successfully }

  namespace:
    image: temporalio/admin-tools:1.31.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        until temporal operator namespace describe --namespace tenure; do
          temporal operator namespace create --namespace tenure --retention 720h || sleep 2
        done
    depends_on: [temporal]

  # It has no authentication, and can cancel workflows, which deletes machines.
  ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ['127.0.0.1:8233:8080']
    depends_on: [temporal]

volumes:
  database:
