package testbed

import (
	"bytes"
	"context"
	"crypto/sha512"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/onceward/onceward/internal/devstack/host"
)

const (
	oldestJava  = 17 // what Kafka 4's broker needs
	mavenURL    = "https://archive.apache.org/dist/maven/maven-3/3.9.9/binaries/apache-maven-3.9.9-bin.tar.gz"
	mavenSHA512 = "a555254d6b53d267965a3404ecb14e53c3827c09c3b94b5678835887ab404556bfaf78dcfe03ba76fa2508649dca8531c74bca4d5846513522404d48e8c4ac8b"
)

//go:embed pom.xml
var pom []byte

func checkJava(ctx context.Context) error {
	output, _ := exec.CommandContext(ctx, "java", "--version").Output()
	var vendor string
	var major int
	if _, err := fmt.Sscanf(string(output), "%s %d", &vendor, &major); err != nil || major < oldestJava {
		return fmt.Errorf("there is no Java %d or later on PATH", oldestJava)
	}
	return nil
}

// kafkaJars returns the folder with Kafka's jars, which Maven fills on first use.
func kafkaJars(ctx context.Context) (string, error) {
	if err := checkJava(ctx); err != nil {
		return "", err
	}
	cache, err := host.CacheDir()
	if err != nil {
		return "", err
	}
	libs := filepath.Join(cache, "kafka-"+KafkaVersion)
	return libs, host.FetchOnce(ctx, libs, func(dir string) error {
		mvn, err := exec.LookPath("mvn")
		if err != nil {
			mavenDir := filepath.Join(dir, "maven")
			defer os.RemoveAll(mavenDir)
			if err := fetchMaven(ctx, mavenURL, mavenDir); err != nil {
				return fmt.Errorf("mvn is not on PATH, and fetching it failed: %w", err)
			}
			mvn = filepath.Join(mavenDir, "bin", "mvn")
		}
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), pom, 0o644); err != nil {
			return err
		}
		return run(dir, exec.CommandContext(ctx, mvn, "--batch-mode", "--quiet", "--strict-checksums",
			"dependency:copy-dependencies", "-Dkafka.version="+KafkaVersion, "-DoutputDirectory="+dir))
	})
}

func fetchMaven(ctx context.Context, url, dir string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	archive, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if fmt.Sprintf("%x", sha512.Sum512(archive)) != mavenSHA512 {
		return fmt.Errorf("%s (%s) does not have the expected checksum", url, response.Status)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	tar := exec.CommandContext(ctx, "tar", "-xzf", "-", "--strip-components=1")
	tar.Stdin = bytes.NewReader(archive)
	return run(dir, tar)
}

func run(dir string, cmd *exec.Cmd) error {
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
