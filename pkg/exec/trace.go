package exec

import (
	"cmp"
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/pkg/envelope"
)

// StartSpan gives a decoded input whose record is traced a span, which ends with its commit. Its outputs
// then name that span as their parent.
func (e *Executor) StartSpan(in *Input) {
	if in.Trace == nil || e.config.Tracer == nil {
		return
	}
	source := in.Record.Source
	attributes := []attribute.KeyValue{attribute.String("onceward.account", in.account())}
	if source.Topic != "" {
		attributes = append(attributes, attribute.String("messaging.system", "kafka"), attribute.String("messaging.operation.type", "process"),
			attribute.String("messaging.destination.name", source.Topic), attribute.Int("messaging.kafka.partition", int(source.Partition)),
			attribute.Int64("messaging.kafka.offset", source.Offset))
	}
	if f := in.Firing; f != nil {
		attributes[0].Value = attribute.StringValue(f.Account)
		attributes = append(attributes, attribute.String("onceward.key", f.ID), attribute.String("onceward.type", f.Type))
	} else if len(in.turn.Batches) > 0 {
		batch := in.turn.Batches[0]
		attributes = append(attributes, attribute.String("onceward.stream", batch.Stream),
			attribute.String("onceward.key", batch.Commands[0].Key), attribute.String("onceward.type", batch.Commands[0].Type))
	}
	_, in.Span = e.config.Tracer.Start(trace.ContextWithRemoteSpanContext(context.Background(), in.Record.SpanContext()),
		"process "+cmp.Or(source.Topic, "follow-up"), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(attributes...))
	if own := envelope.TraceHeaders(in.Span.SpanContext()); own != nil {
		in.Trace = own
	}
}

// Traced returns ctx with the input's span, if it has one.
func (in *Input) Traced(ctx context.Context) context.Context {
	if in.Span == nil {
		return ctx
	}
	return trace.ContextWithSpan(ctx, in.Span)
}

func (in *Input) endSpan() {
	if in.Span == nil {
		return
	}
	for status, problem := range in.report.Result.Statuses() {
		in.Span.SetAttributes(attribute.String("onceward.outcome", string(status)))
		if status == envelope.Committed {
			continue
		}
		// A refusal is an answer, not a failure. The message is left out, as it may hold a value.
		if problem != nil && status != envelope.Rejected && status != envelope.RevisionConflict {
			in.Span.SetStatus(codes.Error, problem.Code)
		}
		break
	}
	in.Span.End()
}
