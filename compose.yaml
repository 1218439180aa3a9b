# Every role on one machine:  cp deploy/example.env .env, fill it in, then  docker compose up --build --detach

x-gateway: &gateway
  image: ackfirst:0.1.0
  pull_policy: never
  env_file: .env
  environment:
    GATEWAY_DATABASE_URL: postgresql://gateway:${POSTGRES_PASSWORD}@postgres:5432/gateway
    GATEWAY_AMQP_URL: amqp://gateway:${RABBITMQ_PASSWORD}@rabbitmq:5672/
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-role: &role
  <<: *gateway
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: { condition: service_completed_successfully }
    rabbitmq: { condition: service_started }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/readyz', timeout=3)"]
    interval: 15s
    start_period: 30s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as deploy/example.env shows}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    healthcheck:
      # Over TCP, because the server that sets up a new database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gateway]
      interval: 2s
      retries: 60

  rabbitmq:
    image: rabbitmq:4
    hostname: rabbitmq # Its data is filed under this name. With a new one, it would start empty.
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: gateway
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?set it in .env, as deploy/example.env shows}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]

  migrate:
    <<: *gateway
    build: . # for all the roles
    command: [migrate]
    depends_on:
      postgres: { condition: service_healthy }

  serve:
    <<: *role
    command: [serve, --host, 0.0.0.0, --port, "8000", --metrics-port, "9100"]
    ports: ["127.0.0.1:8000:8000"] # for a proxy that ends TLS, such as deploy/nginx.conf

  work:
    <<: *role
    command: [work, --host, 0.0.0.0, --metrics-port, "9100"]
    stop_grace_period: 150s # drain in [worker], and 30 s more

  sweep:
    <<: *role
    command: [sweep, --host, 0.0.0.0, --metrics-port, "9100"]

  notify:
    <<: *role
    command: [notify, --host, 0.0.0.0, --metrics-port, "9100"]

  console:
    <<: *role
    command: [console, --host, 0.0.0.0, --port, "8001", --metrics-port, "9100"]
    ports: ["127.0.0.1:8001:8001"]

volumes:
  postgres:
  rabbitmq:
