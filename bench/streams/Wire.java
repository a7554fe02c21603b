import com.fasterxml.jackson.annotation.JsonInclude;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;

/** The records on the topics and in the store of keys, all JSON. */
final class Wire {
  record Request(String accountId, String stream, Long expectedRevision, String correlationId, List<Command> commands) {}

  record Command(String idempotencyKey, String type, Payload payload) {}

  record Payload(String currency, String to, String amount, String balance) {}

  record Result(String accountId, String correlationId, Source source, List<Outcome> outcomes) {}

  record Source(String topic, int partition, long offset) {}

  record Outcome(String idempotencyKey, String stream, String outcome, Long revision, List<String> eventIds, Problem error, boolean replayed) {
    Outcome again() {
      return new Outcome(idempotencyKey, stream, outcome, revision, eventIds, error, true);
    }
  }

  record Problem(String code, String message) {}

  record Event(String eventId, String accountId, String stream, long revision, int index, String type, Payload payload,
      String occurredAt, String correlationId, List<Cause> causation) {}

  record Cause(String type, String commandId, String commandType, String idempotencyKey) {}

  /** What is remembered of a key. */
  record Entry(byte[] fingerprint, Outcome outcome) {}

  /** A transfer on its way to the receiving wallet or, with a refusal, on its way back. */
  record Leg(Request request, Source source, String commandId, String currency, String amount, Outcome outcome, String refusal) {}

  private static final ObjectMapper JSON = new ObjectMapper()
      .setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
      .setDefaultPropertyInclusion(JsonInclude.Include.NON_NULL)
      .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

  static <T> T decode(byte[] json, Class<T> type) {
    try {
      return JSON.readValue(json, type);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static byte[] encode(Record value) {
    try {
      return JSON.writeValueAsBytes(value);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
