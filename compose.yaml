# The ledger on Apache Kafka and Postgres, for trying it out. See docs/production.md.
name: onceward

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 90s
      start_interval: 3s

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: onceward
      POSTGRES_PASSWORD: ${ONCEWARD_HTTP_TOKEN:?make one with openssl rand -hex 16}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=onceward]
      interval: 2s
      retries: 30

  processor:
    build: .
    environment:
      ONCEWARD_BROKERS: kafka:19092
      ONCEWARD_HTTP_TOKEN: ${ONCEWARD_HTTP_TOKEN}
      PGHOST: postgres
      PGUSER: onceward
      PGPASSWORD: ${ONCEWARD_HTTP_TOKEN}
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  kafka:
  postgres:
