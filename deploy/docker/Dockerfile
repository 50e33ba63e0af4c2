# From the repository's root: docker build -f deploy/docker/Dockerfile -t zabra .
FROM node:22-bookworm-slim AS build
WORKDIR /build
COPY package.json package-lock.json tsconfig.json LICENSE ./
COPY scripts scripts
COPY src src
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
COPY --from=build /build/package.json /build/LICENSE /opt/zabra/
COPY --from=build /build/node_modules /opt/zabra/node_modules
COPY --from=build /build/dist /opt/zabra/dist
COPY deploy/archive/bin /opt/zabra/bin
COPY deploy/docker/entrypoint.sh deploy/docker/entrypoint-bitnami.sh /
# The scripts look for the archive's lib folder. In /usr/bin they are also ./bin/zkServer.sh, as probes often say.
# Bitnami's user is in group 0, and what is mounted under its paths must arrive in /conf.
RUN chmod 755 /entrypoint.sh /entrypoint-bitnami.sh /opt/zabra/dist/cli/main.js /opt/zabra/bin/* \
  && ln -s /opt/zabra/dist/cli/main.js /usr/local/bin/zabra \
  && mkdir -p /opt/zabra/lib /opt/bitnami/zookeeper \
  && ln -s /usr/local/bin/node /opt/zabra /opt/zabra/lib/ \
  && ln -s /opt/zabra/bin/zkServer.sh /opt/zabra/bin/zkCli.sh /usr/bin/ \
  && ln -s /opt/zabra/bin /conf /logs /opt/bitnami/zookeeper/ \
  && install -d -o 1000 -g 0 -m 775 /conf /data /datalog /logs
ENV ZOOCFGDIR=/conf ZOO_LOG_DIR=/logs
VOLUME ["/data", "/datalog"]
EXPOSE 2181 2888 3888 8080
# Started as root, the script takes over the volumes and goes on as user 1000, or as Bitnami's 1001.
ENTRYPOINT ["/entrypoint.sh"]
