import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/**
 * The ledger's rules for one partition, whose records must be keyed ACCOUNT/STREAM. Keys are
 * remembered within the partition. A task sees only its own wallets, so a transfer is a debit here, a
 * leg through a topic, and a credit there, which sends the result or else a leg back to refund it.
 * Until that refund, a duplicate is told that the transfer committed.
 */
final class Ledger implements Processor<String, byte[], String, byte[]> {
  private static final Map<String, Integer> DECIMALS = Map.of("EUR", 2, "USD", 2, "GBP", 2, "CHF", 2, "JPY", 0, "KWD", 3);
  private static final BigDecimal LIMIT = BigDecimal.TEN.pow(30);

  /** It is stored as three words, since the balance check reads the first from the changelog. */
  private record Wallet(BigDecimal balance, String currency, long revision) {
    Wallet plus(BigDecimal amount) {
      return new Wallet(balance.add(amount), currency, revision + 1);
    }
  }

  static Topology topology(String name) {
    var keys = Serdes.String();
    var values = Serdes.ByteArray();
    var topology = new Topology()
        .addSource("inputs", keys.deserializer(), values.deserializer(), name + ".commands", name + ".legs")
        .addProcessor("ledger", Ledger::new, "inputs")
        // The cache folds a wallet's changes within a commit into one write. A key is written once.
        .addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("wallets"), keys, keys).withCachingEnabled(), "ledger")
        .addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("keys"), keys, values), "ledger");
    for (String output : List.of("results", "events", "legs")) {
      topology.addSink(output, name + "." + output, keys.serializer(), values.serializer(), "ledger");
    }
    return topology;
  }

  private ProcessorContext<String, byte[]> context;
  private KeyValueStore<String, String> wallets;
  private KeyValueStore<String, byte[]> keys;
  private MessageDigest sha256;

  @Override
  public void init(ProcessorContext<String, byte[]> context) {
    this.context = context;
    wallets = context.getStateStore("wallets");
    keys = context.getStateStore("keys");
    try {
      sha256 = MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException(e);
    }
  }

  @Override
  public void process(Record<String, byte[]> record) {
    var from = context.recordMetadata().orElseThrow();
    if (from.topic().endsWith(".legs")) {
      arrive(Wire.decode(record.value(), Wire.Leg.class));
      return;
    }
    var source = new Wire.Source(from.topic(), from.partition(), from.offset());
    Wire.Request r = parse(record.value());
    if (r == null) {
      var invalid = new Wire.Outcome(null, null, "invalid", null, null, new Wire.Problem("invalid", "not understood"), false);
      send("results", "", new Wire.Result(null, null, source, List.of(invalid)));
      return;
    }
    byte[] fingerprint = fingerprint(r);
    byte[] known = keys.get(keyOf(r));
    if (known != null) {
      var entry = Wire.decode(known, Wire.Entry.class);
      answer(r, source, Arrays.equals(entry.fingerprint(), fingerprint)
          ? entry.outcome().again() : refuse(r, "idempotency_mismatch", "idempotency_mismatch"));
      return;
    }
    Wire.Outcome outcome = decide(r, source);
    keys.put(keyOf(r), Wire.encode(new Wire.Entry(fingerprint, outcome)));
    if (!(outcome.outcome().equals("committed") && command(r).type().equals("wallet.transfer"))) {
      answer(r, source, outcome);
    }
  }

  private static Wire.Request parse(byte[] value) {
    Wire.Request r;
    try {
      r = value == null ? null : Wire.decode(value, Wire.Request.class);
    } catch (UncheckedIOException e) {
      return null;
    }
    if (r == null || r.accountId() == null || r.stream() == null || r.commands() == null || r.commands().size() != 1) {
      return null;
    }
    Wire.Command c = command(r);
    boolean whole = c != null && c.idempotencyKey() != null && c.type() != null && c.payload() != null && switch (c.type()) {
      case "wallet.open" -> c.payload().currency() != null;
      case "wallet.deposit", "wallet.withdraw" -> c.payload().amount() != null;
      case "wallet.transfer" -> c.payload().amount() != null && c.payload().to() != null;
      default -> false;
    };
    return whole ? r : null;
  }

  private Wire.Outcome decide(Wire.Request r, Wire.Source source) {
    Wire.Command c = command(r);
    Wallet w = load(r, r.stream());
    long revision = w == null ? 0 : w.revision();
    if (r.expectedRevision() != null && r.expectedRevision() != revision) {
      return new Wire.Outcome(c.idempotencyKey(), r.stream(), "revision_conflict", revision, null, null, false);
    }
    String commandId = newId();
    String eventId = newId();
    if (c.type().equals("wallet.open")) {
      Integer decimals = DECIMALS.get(c.payload().currency());
      if (w != null || decimals == null) {
        return refuse(r, "rejected", w != null ? "wallet_exists" : "unknown_currency");
      }
      emit(r, commandId, eventId, r.stream(), new Wallet(BigDecimal.ZERO.setScale(decimals), c.payload().currency(), 1), "wallet.opened", null);
      return committed(r, 1, List.of(eventId));
    }
    if (w == null) {
      return refuse(r, "rejected", "wallet_not_found");
    }
    BigDecimal amount = amount(c.payload().amount(), w.currency());
    if (amount == null) {
      return refuse(r, "rejected", "invalid_amount");
    }
    if (c.type().equals("wallet.deposit")) {
      emit(r, commandId, eventId, r.stream(), w.plus(amount), "wallet.credited", amount);
      return committed(r, revision + 1, List.of(eventId));
    }
    boolean transfer = c.type().equals("wallet.transfer");
    if (transfer && c.payload().to().equals(r.stream())) {
      return refuse(r, "rejected", "same_wallet");
    }
    if (w.balance().compareTo(amount) < 0) {
      return refuse(r, "rejected", "insufficient_funds");
    }
    emit(r, commandId, eventId, r.stream(), w.plus(amount.negate()), "wallet.debited", amount);
    var outcome = committed(r, revision + 1, transfer ? List.of(eventId, newId()) : List.of(eventId));
    if (transfer) {
      send("legs", within(r, c.payload().to()), new Wire.Leg(r, source, commandId, w.currency(), amount.toPlainString(), outcome, null));
    }
    return outcome;
  }

  private void arrive(Wire.Leg leg) {
    Wire.Request r = leg.request();
    boolean refund = leg.refusal() != null;
    String stream = refund ? r.stream() : command(r).payload().to();
    Wallet w = load(r, stream);
    if (w == null || !w.currency().equals(leg.currency())) {
      send("legs", within(r, r.stream()), new Wire.Leg(r, leg.source(), leg.commandId(), leg.currency(), leg.amount(), leg.outcome(),
          w == null ? "wallet_not_found" : "currency_mismatch"));
      return;
    }
    var amount = new BigDecimal(leg.amount());
    emit(r, leg.commandId(), leg.outcome().eventIds().get(1), stream, w.plus(amount), "wallet.credited", amount);
    Wire.Outcome outcome = leg.outcome();
    if (refund) {
      outcome = refuse(r, "rejected", leg.refusal());
      keys.put(keyOf(r), Wire.encode(new Wire.Entry(fingerprint(r), outcome)));
    }
    answer(r, leg.source(), outcome);
  }

  /** Returns null for an amount that is out of range or has too many decimals. */
  private static BigDecimal amount(String text, String currency) {
    try {
      var amount = new BigDecimal(text);
      return amount.signum() > 0 && amount.compareTo(LIMIT) < 0 ? amount.setScale(DECIMALS.get(currency)) : null;
    } catch (NumberFormatException | ArithmeticException e) {
      return null;
    }
  }

  private Wallet load(Wire.Request r, String stream) {
    String stored = wallets.get(within(r, stream));
    if (stored == null) {
      return null;
    }
    String[] words = stored.split(" ");
    return new Wallet(new BigDecimal(words[0]), words[1], Long.parseLong(words[2]));
  }

  /** Stores a wallet's next revision and sends its event. */
  private void emit(Wire.Request r, String commandId, String eventId, String stream, Wallet w, String type, BigDecimal amount) {
    String key = within(r, stream);
    String balance = w.balance().toPlainString();
    wallets.put(key, balance + " " + w.currency() + " " + w.revision());
    var payload = amount == null ? new Wire.Payload(w.currency(), null, null, balance) : new Wire.Payload(null, null, amount.toPlainString(), balance);
    var cause = new Wire.Cause("command", commandId, command(r).type(), command(r).idempotencyKey());
    send("events", key, new Wire.Event(eventId, r.accountId(), stream, w.revision(), 0, type, payload,
        Instant.ofEpochMilli(context.currentSystemTimeMs()).toString(), r.correlationId(), List.of(cause)));
  }

  private void answer(Wire.Request r, Wire.Source source, Wire.Outcome outcome) {
    send("results", within(r, r.stream()), new Wire.Result(r.accountId(), r.correlationId(), source, List.of(outcome)));
  }

  private void send(String sink, String key, java.lang.Record value) {
    context.forward(new Record<>(key, Wire.encode(value), context.currentSystemTimeMs()), sink);
  }

  private byte[] fingerprint(Wire.Request r) {
    Wire.Command c = command(r);
    return sha256.digest(String.join("\0", r.stream(), c.type(), c.payload().currency(), c.payload().to(), c.payload().amount()).getBytes(UTF_8));
  }

  private static Wire.Outcome committed(Wire.Request r, long revision, List<String> eventIds) {
    return new Wire.Outcome(command(r).idempotencyKey(), r.stream(), "committed", revision, eventIds, null, false);
  }

  private static Wire.Outcome refuse(Wire.Request r, String kind, String code) {
    return new Wire.Outcome(command(r).idempotencyKey(), r.stream(), kind, null, null, new Wire.Problem(code, code.replace('_', ' ')), false);
  }

  private static Wire.Command command(Wire.Request r) {
    return r.commands().get(0);
  }

  private static String keyOf(Wire.Request r) {
    return within(r, command(r).idempotencyKey());
  }

  private static String within(Wire.Request r, String name) {
    return r.accountId() + "/" + name;
  }

  /** A version 4 UUID, without the lock and cost of UUID.randomUUID's generator. */
  private static String newId() {
    var random = ThreadLocalRandom.current();
    return new UUID(random.nextLong() & ~0xf000L | 0x4000L, random.nextLong() >>> 2 | Long.MIN_VALUE).toString();
  }
}
