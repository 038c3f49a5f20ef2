# A cluster on this machine, which reads the tables in one folder and writes to none:
#
#   TABLES=$PWD/examples docker compose -f deploy/compose.yaml up --build
#   icegauge scan examples/orders --server http://127.0.0.1:7460
#
# The servers share the host's loopback, so nothing else can reach them and they need no certificates.
name: icegauge

x-tables: &tables
  type: bind
  # At the same path as on the host, since a client sends the path that it sees.
  source: ${TABLES:?set it to the absolute path of a folder of tables}
  target: ${TABLES}
  read_only: true

x-server: &server
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  network_mode: host
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  coordinator:
    <<: *server
    command:
      - coordinator
      - --listen=127.0.0.1:${PORT:-7460}
      - --state=/var/lib/icegauge
      - --allow=${TABLES}
    volumes: [*tables, "state:/var/lib/icegauge", /tmp]

  worker:
    <<: *server
    command:
      - worker
      - --coordinator=http://127.0.0.1:${PORT:-7460}
      - --allow=${TABLES}
      - --threads=${THREADS:-2}
      - --memory=${MEMORY:-2GiB}
    volumes: [*tables, /tmp]
    depends_on: [coordinator]
    # Longer than a worker's drain.
    stop_grace_period: 70s
    deploy:
      replicas: ${WORKERS:-2}

volumes:
  state:
