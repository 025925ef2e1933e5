# docker build -t conform .                     compiles from source
# docker build -t conform --target prebuilt .   packs a static Linux binary at dist/conform, and pulls nothing
ARG GO_IMAGE=golang:1.27

FROM scratch AS base
# Copying a file is the one way to make a folder that this user may write to.
COPY --chown=65532:65532 LICENSE /data/
USER 65532:65532
WORKDIR /data
ENV PATH=/usr/local/bin:/bin TMPDIR=/data
EXPOSE 8780 8781
ENTRYPOINT ["conform"]
# Beyond loopback the control side needs CONFORM_TOKEN, and says so.
CMD ["sim", "--listen", "0.0.0.0:8780", "--admin", "0.0.0.0:8781", "--dns", "0.0.0.0:53"]

# The classic builder runs every stage before its target, so this one comes first, and must pass with no binary there.
FROM base AS prebuilt
COPY LICENSE dis[t]/confor[m] /usr/local/bin/

FROM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /conform ./cmd/conform

FROM base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /conform /usr/local/bin/
