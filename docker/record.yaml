# Records an agent. Its runs stay in the volume `store`, and go to TAPELINE_REMOTE if that is set.
# Have the agent send X-Tapeline-Run or traceparent, or its executions are told apart only by pauses.
#
#   export AGENT_IMAGE=my-agent PROXY_PASSWORD=$(openssl rand -hex 16)
#   docker compose -f docker/record.yaml up
name: tapeline-record

services:
  proxy:
    build: { context: .., dockerfile: docker/Dockerfile }
    image: tapeline
    command: [serve, record, --listen, "0.0.0.0:7410", --bundle, /shared/roots.pem, --gc]
    environment:
      TAPELINE_USERS: agent:${PROXY_PASSWORD:?choose a password of letters and digits}
      TAPELINE_REMOTE:
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_REGION:
      AWS_ENDPOINT_URL:
    volumes: [store:/data, shared:/shared]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 40s

  agent:
    extends: { file: agent.yaml, service: agent }
    environment:
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
    depends_on:
      proxy: { condition: service_healthy }

volumes:
  store:
  shared:
