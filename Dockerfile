ARG NODE_VERSION=22

FROM node:${NODE_VERSION}-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
RUN npm run build
RUN npm prune --omit=dev --omit=peer --ignore-scripts

FROM node:${NODE_VERSION}-bookworm-slim
# The worker's connection to Temporal Cloud uses the system's certificates, and the slim image has none.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
WORKDIR /app
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY package.json rules.schema.json LICENSE ./
COPY deploy/core-key.mjs deploy/
# A new volume at /keys takes this folder's owner.
RUN chmod +x dist/cli/main.js && ln -s /app/dist/cli/main.js /usr/local/bin/loopgrid-temporal \
  && install -d -o node -g node -m 700 /keys
ENV NODE_ENV=production
USER node
ENTRYPOINT ["loopgrid-temporal"]
CMD ["worker", "--host", "0.0.0.0", "--port", "9464"]
