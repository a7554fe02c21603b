# For a processor of your own, copy this file into its module and build with --build-arg PACKAGE=.
ARG BUILDER=golang:1.26

FROM ${BUILDER} AS build
ARG PACKAGE=./cmd/processor
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /processor "${PACKAGE}"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /processor /processor
USER 65532:65532
# With no ONCEWARD_HTTP_TOKEN, this serves only the health checks.
ENV ONCEWARD_HTTP=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["/processor"]
CMD ["run"]
