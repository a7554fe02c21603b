package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/devstack/host"
	"github.com/onceward/onceward/internal/testbed"
)

// A jvm hosts every run of Kafka Streams, so that its code stays compiled while each run
// still starts with new topics and empty stores. streams/Main.java is the other end.
type jvm struct {
	process *host.Process
	orders  io.Writer
	answers *bufio.Reader
}

// streamsJars returns the folder of the peer's libraries, which Maven fills on first use.
func streamsJars(ctx context.Context) (string, error) {
	const pom = "streams/pom.xml"
	content, readErr := os.ReadFile(pom)
	cache, err := host.CacheDir()
	if err := errors.Join(readErr, err); err != nil {
		return "", err
	}
	libs := filepath.Join(cache, "bench", fmt.Sprintf("streams-%s-%.4x", testbed.KafkaVersion, sha256.Sum256(content)))
	return libs, host.FetchOnce(ctx, libs, func(dir string) error {
		return runTool(exec.CommandContext(ctx, "mvn", "dependency:copy-dependencies", "--batch-mode", "--quiet", "--strict-checksums",
			"--file", pom, "-Dkafka.version="+testbed.KafkaVersion, "-DoutputDirectory="+dir, "-DmarkersDirectory="+dir))
	})
}

func startJVM(ctx context.Context, dir string) (*jvm, error) {
	libs, err := streamsJars(ctx)
	if err != nil {
		return nil, err
	}
	classPath := dir + ":" + libs + "/*"
	if err := runTool(exec.CommandContext(ctx, "javac", "-d", dir, "-cp", classPath, "-sourcepath", "streams", "streams/Main.java")); err != nil {
		return nil, err
	}
	// The parallel collector has the best throughput. RocksDB unpacks its library into the temporary folder.
	cmd := exec.Command("java", "-Xms1G", "-Xmx1G", "-XX:+UseParallelGC", "-Djava.io.tmpdir="+dir,
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-Dorg.slf4j.simpleLogger.log.org.apache.kafka.clients.admin=off", // it reports topics that are still being made
		"-cp", classPath, "Main")
	cmd.Stderr = os.Stderr
	orders, inErr := cmd.StdinPipe()
	answers, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	process, err := host.Start(cmd, os.Kill)
	if err != nil {
		return nil, err
	}
	return &jvm{process, orders, bufio.NewReader(answers)}, nil
}

// order sends a line and waits until it has been carried out.
func (j *jvm) order(words ...string) error {
	_, err := fmt.Fprintln(j.orders, strings.Join(words, " "))
	if err == nil {
		_, err = j.answers.ReadString('\n')
	}
	if err != nil {
		return fmt.Errorf("the JVM has ended: %w", err)
	}
	return nil
}

func (l *line) startStreams() (_ instance, err error) {
	r := l.rig
	if r.jvm == nil {
		if r.jvm, err = startJVM(l.ctx, r.binDir); err != nil {
			return instance{}, err
		}
	}
	if err := l.createTopics(".results", ".events", ".legs"); err != nil {
		return instance{}, err
	}
	err = r.jvm.order(append(l.flags(), fmt.Sprintf("--sink=%t", l.subject.program.sink))...)
	return instance{r.jvm.process, func() error { return r.jvm.order("stop") }}, err
}

// warmJVM has the JVM compile what a subject runs for this mix.
func (r *rig) warmJVM(ctx context.Context, s subject, m mix) error {
	if !s.program.isJava() {
		return nil
	}
	for range r.warmUps(r.jvm != nil) {
		if _, err := r.measure(ctx, "warm", s.candidates()[0], m, false); err != nil {
			return err
		}
	}
	return nil
}

// changelogBalances reads the committed copy of Kafka Streams' wallet store.
func (l *line) changelogBalances() (map[string]string, error) {
	const suffix = ".app-wallets-changelog"
	ctx, cancel := l.limited()
	defer cancel()
	changelog, err := l.consume(suffix, kgo.KeepControlRecords()) // a partition ends in a commit marker
	if err != nil {
		return nil, err
	}
	defer changelog.Close()
	ends, err := l.rig.admin.ListEndOffsets(ctx, l.name+suffix)
	if err := errors.Join(err, ends.Error()); err != nil {
		return nil, err
	}
	unread := map[int32]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			unread[end.Partition] = end.Offset
		}
	})
	balances := map[string]string{}
	for len(unread) > 0 {
		fetches := changelog.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				balance, _, _ := strings.Cut(string(record.Value), " ")
				balances[strings.TrimPrefix(string(record.Key), account+"/")] = balance
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		}
	}
	return balances, nil
}
