# The compiler runs on the builder's own architecture, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -ldflags "-s -w -X github.com/crdsync/crdsync/internal/build.release=$VERSION" -o /out/crdsync ./cmd/crdsync

# CA certificates and a user, and no shell. crdsync runs no other program.
FROM gcr.io/distroless/static-debian12:nonroot
LABEL org.opencontainers.image.source="https://github.com/crdsync/crdsync" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/crdsync/LICENSE
COPY --from=build /out/crdsync /usr/local/bin/crdsync
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/crdsync"]
