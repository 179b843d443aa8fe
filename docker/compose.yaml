# Put POSTGRES_PASSWORD, and any NEXUS_ settings, in docker/.env. Then:
#   docker compose -f docker/compose.yaml up --build
name: nexus

services:
  nexus:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    env_file:
      - path: .env
        required: false
    environment:
      DATABASE_URL: postgres://nexus@database/nexus
      # Kept out of the URL, where special characters would need encoding.
      PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in docker/.env}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped
    # Requests in hand have 30 seconds to finish.
    stop_grace_period: 35s

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: nexus
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in docker/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new database listens on a socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=nexus]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  data:
  database:
