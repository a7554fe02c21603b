package cli

import (
	"cmp"
	"context"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/onceward/onceward/pkg/processor"
)

const (
	flushSpans = 3 * time.Second
	spanQueue  = 32768 // a few bundles' spans end at once
)

// startTracing exports spans if OpenTelemetry's own variables name a collector.
func (a *app) startTracing(config processor.Config) (stop func(), err error) {
	if !isSet("OTEL_EXPORTER_OTLP_ENDPOINT") && !isSet("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") ||
		strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return func() {}, nil
	}
	if cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL")) == "grpc" {
		return nil, usagef("traces are exported over HTTP: set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and the collector's HTTP port, usually 4318")
	}
	exporter, err := otlptracehttp.New(a.ctx)
	if err != nil {
		return nil, usagef("exporting traces: %w", err)
	}
	service, err := resource.New(a.ctx, resource.WithAttributes(attribute.String("service.name", a.Name)), resource.WithFromEnv(), resource.WithTelemetrySDK())
	if err != nil {
		return nil, usagef("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter, sdktrace.WithMaxQueueSize(spanQueue)))
	otel.SetTracerProvider(provider)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { config.Log.Warn("cannot export spans", "error", err) }))
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushSpans)
		defer cancel()
		_ = provider.Shutdown(ctx) // spans are not worth a failed exit
	}, nil
}
