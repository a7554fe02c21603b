package envelope

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// The headers of W3C Trace Context.
const (
	HeaderTraceParent = "traceparent"
	HeaderTraceState  = "tracestate"
)

// SpanContext returns the span that the record's headers name. It is not valid if they name none.
func (r *Record) SpanContext() trace.SpanContext {
	parent := r.Header(HeaderTraceParent)
	if parent == nil {
		return trace.SpanContext{}
	}
	carrier := propagation.MapCarrier{HeaderTraceParent: string(parent), HeaderTraceState: string(r.Header(HeaderTraceState))}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}

// TraceHeaders returns the headers that name a span, or nil if it is not valid.
func TraceHeaders(span trace.SpanContext) (headers []Header) {
	if !span.IsValid() {
		return nil
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), carrier)
	for _, key := range []string{HeaderTraceParent, HeaderTraceState} {
		if value := carrier[key]; value != "" {
			headers = append(headers, Header{key, []byte(value)})
		}
	}
	return headers
}
