# PostgreSQL and two nodes, for trying a cluster on one machine. README.md has the steps.
name: muster

x-node: &node
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    # This database has no certificate, and its port is not published.
    MUSTER_DATABASE: postgres://muster@postgres/muster?sslmode=disable
    PGPASSWORD: ${POSTGRES_PASSWORD:?see deploy/README.md}
    MUSTER_CLUSTER_KEY: ${MUSTER_CLUSTER_KEY:?see deploy/README.md}
  depends_on:
    postgres:
      condition: service_healthy
  healthcheck:
    # The image has no HTTP client.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/7420 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -q '^HTTP/1.. 200' <&3
    interval: 5s
    timeout: 3s
    start_period: 30s
  restart: unless-stopped
  # A node exits once its open sends are answered. This is longer than the default deadline of 15 min.
  stop_grace_period: 16m
  read_only: true
  tmpfs:
    - /var/lib/muster:uid=10001,gid=10001,mode=0700
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: muster
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see deploy/README.md}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that runs during the first set-up answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=muster]
      interval: 2s
      timeout: 3s
      retries: 30
    restart: unless-stopped

  node1:
    <<: *node
    ports: ["127.0.0.1:7420:7420"]

  node2:
    <<: *node
    # 7421 is for `muster samples`.
    ports: ["127.0.0.1:7422:7420"]

volumes:
  postgres:
