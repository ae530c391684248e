# Replays a tape to an agent, on a network with no way out. It exits with 65 if the agent diverged.
#
#   export AGENT_IMAGE=my-agent PROXY_PASSWORD=$(openssl rand -hex 16) TAPE=$PWD/tapes/booking.tape
#   docker compose -f docker/replay.yaml run --rm verdict
#   docker compose -f docker/replay.yaml down --volumes
name: tapeline-replay

x-tapeline: &tapeline
  build: { context: .., dockerfile: docker/Dockerfile }
  image: tapeline
  environment:
    TAPELINE_USERS: agent:${PROXY_PASSWORD:?choose a password of letters and digits}
  cap_drop: [ALL]

services:
  proxy:
    <<: *tapeline
    command:
      [serve, replay, /tapes/run.tape, --listen, "0.0.0.0:7410", --admin, "0.0.0.0:7411", --bundle, /shared/roots.pem]
    volumes: ["${TAPE:?give the absolute path of a tape}:/tapes/run.tape:ro", shared:/shared]

  agent:
    extends: { file: agent.yaml, service: agent }
    environment:
      OPENAI_API_KEY: dummy
      ANTHROPIC_API_KEY: dummy
    depends_on:
      proxy: { condition: service_healthy }

  verdict:
    <<: *tapeline
    command: [serve, verdict, --admin, "proxy:7411"]
    healthcheck: { disable: true }
    depends_on:
      agent: { condition: service_completed_successfully }

networks:
  default:
    internal: true

volumes:
  shared:
