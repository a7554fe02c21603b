# RACE=-race turns on the race detector, TESTFLAGS goes to go test and
# BENCHFLAGS to the benchmark, CHAOSFLAGS to chaos and soak. See docs/testing.md.

.PHONY: build release demo test test-quick lint bench chaos soak soak-cases mutants

build:
	go build -o bin/processor ./cmd/processor

# The same commit and Go give the same bytes.
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST = dist
release:
	mkdir -p "$(DIST)"
	set -e; for platform in $(PLATFORMS); do os=$${platform%/*}; arch=$${platform#*/}; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags=-s -o "$(DIST)/processor-$$os-$$arch" ./cmd/processor; done
	cd "$(DIST)" && shasum -a 256 processor-* > SHA256SUMS

demo:
	go run ./examples/demo

test:
	go test $(RACE) -count=1 $(TESTFLAGS) ./...
	go -C bench test $(RACE) -count=1 $(TESTFLAGS) ./...

test-quick:
	go test -short $(TESTFLAGS) ./...

lint:
	go vet ./...
	golangci-lint run ./...
	go -C bench vet ./...
	cd bench && golangci-lint run ./...

bench:
	go -C bench run . $(BENCHFLAGS)

chaos:
	go run ./chaos $(CHAOSFLAGS)

soak:
	go run ./chaos -commands 10000000 -rate 10000 -faults 1000 -recoveries 6 -judge-recovery $(CHAOSFLAGS)

# SHARE is of the full length, and CASES picks by name, as in CASES='Backlog|Parked'.
SHARE = 1
soak-cases:
	go test -count=1 -v -timeout 0 -run '^TestBounds.*($(CASES))' $(TESTFLAGS) ./integration -soak $(SHARE)

mutants:
	go run ./internal/mutants $(MUTANTS)
