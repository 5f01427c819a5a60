# A Ray head and two workers on one Docker host.
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up --build --detach --wait
#   docker compose -f deploy/compose.yaml exec head stratsim run hiring --agents 1000000000 --address auto
name: stratsim

x-node: &node
  image: stratsim:0.1.0
  init: true
  shm_size: 2gb
  restart: on-failure
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
  volumes:
    - runs:/srv/study/runs

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # The head runs the driver and takes no units of work.
    command: >-
      ray start --block --head --port=6379 --num-cpus=0 --object-store-memory=1073741824
      --dashboard-host=0.0.0.0 --dashboard-port=8265 --disable-usage-stats
    ports:
      - 127.0.0.1:8265:8265 # the Jobs API and the dashboard, for this host only
    healthcheck:
      test: ray health-check --address=head:6379
      interval: 10s
      start_period: 60s

  worker:
    <<: *node
    pull_policy: never
    command: >-
      ray start --block --address=head:6379 --num-cpus=${WORKER_CORES:-1} --object-store-memory=1073741824
    depends_on:
      head:
        condition: service_healthy
    deploy:
      replicas: 2

volumes:
  runs:
